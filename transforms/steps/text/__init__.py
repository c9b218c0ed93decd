"""What the curation steps measure in a batch of texts, as functions on NumPy arrays."""
