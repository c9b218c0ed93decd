"""The way back: record files to rows. Nothing here imports Beam."""
