"""A network's tasks, split among Ray workers."""
