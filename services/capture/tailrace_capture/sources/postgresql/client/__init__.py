"""Queries the source: its identity, its rows, and which transactions a read would see."""
