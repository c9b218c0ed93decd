"""Runs a Beam pipeline, here or on a cluster. Beam's internals stand in this folder."""
