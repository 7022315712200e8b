"""Translates MySQL's expressions and queries. sqlglot parses them, and only what keeps its meaning is accepted."""
