"""Follows the write-ahead log through the pipeline's slot."""
