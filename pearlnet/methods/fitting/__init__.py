"""Fitting a network's tables to cases: by counting, and by EM where there are blanks."""
