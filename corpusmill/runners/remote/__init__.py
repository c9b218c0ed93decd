"""A run on Flink, Dataflow or another of Beam's runners."""
