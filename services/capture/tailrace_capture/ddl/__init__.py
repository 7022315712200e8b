"""What MySQL's statements mean, and what they do to a table's definition."""

from tailrace_capture.ddl.identity import follow_parent, keep_ids, renamed

__all__ = ["follow_parent", "keep_ids", "renamed"]
