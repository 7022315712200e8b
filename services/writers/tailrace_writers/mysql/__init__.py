"""The MySQL and MariaDB target."""

from tailrace_writers.mysql.target import MySQLTarget

__all__ = ["MySQLTarget"]
