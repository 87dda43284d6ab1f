"""Keeps a pass over a large raster from filling GDAL's cache, which by default takes a twentieth of the machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from rasterio.env import get_gdal_config, set_gdal_config

_BYTES = 32 << 20


@contextmanager
def small_block_cache() -> Iterator[None]:
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", min(before, _BYTES))
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)
