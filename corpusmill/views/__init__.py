"""What `head` and `inspect` show: in a terminal, as JSON and as a page."""
