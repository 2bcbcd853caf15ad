"""Ready-made models: examples, generators, builders and certainty factors."""
