"""The process and its machine: files and the cycle collector."""
