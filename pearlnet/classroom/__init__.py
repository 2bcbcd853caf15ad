"""The live page: a simulation that takes commands, behind a server or a notebook's widget."""
