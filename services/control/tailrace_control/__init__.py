"""The command line, the supervisor and the private servers."""
