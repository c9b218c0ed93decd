"""Taking rows out of a dataset's stored files."""
