"""What the recipes share, and the parts of the larger ones."""
