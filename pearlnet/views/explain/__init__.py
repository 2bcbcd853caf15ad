"""The arithmetic behind a message or a belief, worked out step by step."""
