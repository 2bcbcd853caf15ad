"""The log as users read, filter and save it."""
