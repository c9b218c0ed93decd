"""The parts of the relations recipe."""
