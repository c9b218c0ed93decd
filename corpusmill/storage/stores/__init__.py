"""One module for each kind of store: a thin adapter over its maker's client."""
