"""The pipeline: its schema, its loading and its presets."""
