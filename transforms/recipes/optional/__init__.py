"""What a recipe may add to its `Contract`, by purpose. Every member here has a default."""
