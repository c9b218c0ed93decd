"""Labels as ids, for the recipes that have classes."""
