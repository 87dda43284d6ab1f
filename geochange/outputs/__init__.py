"""Outputs: drafted, read back, and put in place together."""
