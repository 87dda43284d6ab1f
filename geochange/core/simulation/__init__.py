"""Simulated pairs whose true change is known, for the demo and the examples. They prove nothing about real accuracy."""
