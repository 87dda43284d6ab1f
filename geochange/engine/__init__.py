"""Everything that touches dask and xarray: blocks, passes and schedulers."""
