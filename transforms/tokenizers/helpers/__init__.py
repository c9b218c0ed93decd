"""What the tokenizers share."""
