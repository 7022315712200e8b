"""The writer for OpenSearch and Elasticsearch."""

from tailrace_writers.search.writer import SearchWriter

__all__ = ["SearchWriter"]
