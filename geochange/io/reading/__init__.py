"""Pixels of both dates on the output grid, with each tile of a file decoded once."""
