"""A stored dataset, or someone else's records: open, load, decode, inspect and verify."""
