"""Mixing sources: how much of each is taken, in what order, and what is counted."""
