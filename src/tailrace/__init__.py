"""What the services share: the pipeline file, the table model, events, topics, state and errors."""
