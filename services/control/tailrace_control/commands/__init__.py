"""The commands. Each imports what it alone needs, so that a service carries no other's libraries."""
