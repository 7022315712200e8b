"""The PostgreSQL target."""

from tailrace_writers.postgresql.target import PostgreSQLTarget

__all__ = ["PostgreSQLTarget"]
