"""The replay page: its scripts and styles, and what joins them into one file."""
