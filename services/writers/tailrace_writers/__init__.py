"""The writer runtime, and one package per target."""
