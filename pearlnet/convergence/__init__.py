"""Where an iterative run starts, how it is measured, and when it stops. Every runtime asks here."""
