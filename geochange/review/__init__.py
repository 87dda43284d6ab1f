"""`geochange review`: a page on loopback, in which a map is corrected with examples or a sample is labelled."""
