"""Taking rows out of a dataset, and keeping them out of its folder."""
