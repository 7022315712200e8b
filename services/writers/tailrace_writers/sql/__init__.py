"""What the SQL targets have in common."""
