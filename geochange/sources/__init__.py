"""Scenes: the bands and quality masks of a file, a product or an array, known from headers alone."""
