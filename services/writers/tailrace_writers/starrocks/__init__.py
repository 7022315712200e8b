"""The writer for StarRocks."""

from tailrace_writers.starrocks.writer import StarRocksWriter

__all__ = ["StarRocksWriter"]
