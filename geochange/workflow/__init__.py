"""Whole jobs, each told as its steps."""
