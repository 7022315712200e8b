"""Takes over a table that somebody else made."""
