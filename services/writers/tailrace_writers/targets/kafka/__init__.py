"""The `kafka://` target: Debezium's messages, in a topic for each table."""

from tailrace_writers.targets.kafka.writer import DebeziumWriter

__all__ = ["DebeziumWriter"]
