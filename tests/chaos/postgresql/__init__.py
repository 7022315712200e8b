"""The campaign from a PostgreSQL source."""
