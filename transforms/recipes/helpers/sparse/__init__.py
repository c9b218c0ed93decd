"""The parts of the sparse recipe."""
