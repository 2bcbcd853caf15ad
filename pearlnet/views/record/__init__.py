"""A run as plain data, from which the log, the explanations and the page are all made."""
