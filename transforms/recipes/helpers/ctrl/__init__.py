"""The parts of the ctrl recipe."""
