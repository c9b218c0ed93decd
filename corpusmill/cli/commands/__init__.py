"""One module per command. Each has `main(argv) -> int`."""
