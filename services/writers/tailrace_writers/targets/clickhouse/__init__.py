"""The writer for ClickHouse."""

from tailrace_writers.targets.clickhouse.writer import ClickHouseWriter

__all__ = ["ClickHouseWriter"]
