"""What rules such as `where`, `columns`, `mask` and `types` do to a table and to its rows."""

from tailrace.shaping.collation import Collation
from tailrace.shaping.definition import ORIGIN_ID, with_key
from tailrace.shaping.shape import Shape, needed_collations, unknown_columns
from tailrace.shaping.syntax import parse_where

__all__ = ["ORIGIN_ID", "Collation", "Shape", "needed_collations", "parse_where", "unknown_columns", "with_key"]
