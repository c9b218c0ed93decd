"""One module for each kind of store that object_store.py speaks to."""
