"""Columns and their values, as Debezium maps them."""
