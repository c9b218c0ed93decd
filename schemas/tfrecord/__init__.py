"""The TFRecord file format: framing, compression, scanning and recovery."""
