"""The records of a real run's processes, joined into one log."""
