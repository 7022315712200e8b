"""Table definitions, from the catalog alone. No SQL is parsed: tables are known by OID, and columns by number."""
