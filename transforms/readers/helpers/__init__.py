"""What several readers share, and the parts of the larger ones."""
