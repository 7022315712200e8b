"""`mode: history` on a SQL target."""

from tailrace_writers.targets.audit.writer import Audit

__all__ = ["Audit"]
