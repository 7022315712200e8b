"""Copies: reading tables while the stream runs."""
