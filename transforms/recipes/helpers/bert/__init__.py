"""The parts of the bert recipe."""
