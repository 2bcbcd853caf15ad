"""The page, as a replay and live: its scripts and styles, and what joins them into one file."""
