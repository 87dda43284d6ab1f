"""A difference image that the analyst's examples have corrected."""
