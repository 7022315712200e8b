"""What a pipeline keeps in its source: two publications, a schema of functions, event triggers and a slot."""
