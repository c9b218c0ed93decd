"""The parts of the table recipe."""
