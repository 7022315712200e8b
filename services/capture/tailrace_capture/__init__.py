"""Capture: reads the source and publishes events and marks."""
