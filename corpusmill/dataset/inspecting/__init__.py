"""What `head` and `inspect` find out."""
