"""Turns the cascades that a source's log leaves out into the rows that they change."""
