"""Simulated arrays as GeoTIFFs that say so, and districts to go with them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray

_CRS = "EPSG:32629"
_CORNER = (300_000, 4_400_010)  # in the open Atlantic, so that nobody takes the scene for a real place


def write_simulated(
    path: Path,
    values: NDArray[Any],
    *,
    pixel_size: float,
    names: Sequence[str] = (),
    nodata: float | None = None,
    scale: float = 1.0,
) -> None:
    """Write one band or a stack of them, with square pixels of `pixel_size` metres."""
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    transform = Affine(pixel_size, 0, _CORNER[0], 0, -pixel_size, _CORNER[1])
    layout = {"count": count, "height": height, "width": width, "dtype": bands.dtype, "nodata": nodata}
    packing = {"compress": "deflate", "predictor": 2 if np.issubdtype(bands.dtype, np.integer) else 3}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", crs=_CRS, transform=transform, interleave="band", **layout, **packing) as file:
            file.write(bands)
            file.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by geochange. Not a real place or event.")
            file.scales = [scale] * count
            if names:
                file.descriptions = tuple(names)
        # Python reports a full disk, and never deletes a product's metadata along with the file it replaces.
        path.write_bytes(memory.read())


def write_districts(path: Path, outlines: Mapping[str, Sequence[tuple[int, int]]], *, pixel_size: float) -> None:
    """Named polygons as GeoJSON, from their corners as (column, row) of a simulated scene."""
    import shapely

    from geochange.outputs.geojson import GeoJsonWriter

    rings = (np.multiply(corners, [pixel_size, -pixel_size]) + _CORNER for corners in outlines.values())
    shapes = np.array([shapely.MultiPolygon([shapely.Polygon(ring)]) for ring in rings])
    writer = GeoJsonWriter(path, "simulated districts", _CRS, 100 * pixel_size, shown_as=path)
    writer.append(shapes, {"name": np.array(list(outlines))})
    writer.finish()
