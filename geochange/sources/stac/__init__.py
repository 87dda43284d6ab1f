"""STAC: finding items in APIs, catalogs and files, and reading their assets as a product."""
