"""Fetches pinned programs and jars into the user cache."""
