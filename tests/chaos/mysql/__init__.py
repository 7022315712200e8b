"""The campaign from a MySQL source."""
