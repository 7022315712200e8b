"""What the SQL targets share when `promote` plans the things that their tables lack."""
