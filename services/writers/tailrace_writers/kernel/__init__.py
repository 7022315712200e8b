"""The compiled path from Avro events to the bulk formats of the targets."""
