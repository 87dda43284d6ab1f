"""Arrays in, arrays out: the method, with no files and no dask."""
