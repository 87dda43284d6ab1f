"""Photographs stored with a colour table, as GIF, 8-bit PNG and scanned orthophotos are."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from geochange.core.codes import is_picture
from geochange.sources.gdal import opened
from geochange.sources.quality import QualityMask
from geochange.sources.raster import glimpses

if TYPE_CHECKING:
    from geochange.sources.scene import Band


def as_colours(band: Band) -> tuple[list[Band], list[QualityMask]]:
    """A photograph's band as its red, green and blue, or its grey, and a mask of the numbers that show no colour."""
    raster = band.raster
    if not raster.bands[band.index].has_palette or np.dtype(band.dtype).kind != "u":
        return [band], []
    with opened(raster.path, raster.settings) as dataset:
        entries = dataset.colormap(band.index + 1)
    table = np.zeros((np.iinfo(band.dtype).max + 1 if band.dtype == "uint16" else 256, 4), np.uint8)
    table[list(entries)] = list(entries.values())
    is_grey = (table[:, :3] == table[:, :1]).all()
    if not is_picture(glimpses(raster, band.index), table[:, :3]):
        return [band], []
    # GDAL makes the entry of the file's nodata tag transparent, and the job may have set that tag aside.
    clear = {number for number, colour in entries.items() if not colour[3]} - {raster.bands[band.index].nodata}
    unseen = tuple(sorted(clear if band.nodata is None else {*clear, int(band.nodata)}))
    bands = [replace(band, nodata=None, colours=channel.tobytes()) for channel in table.T[: 1 if is_grey else 3]]
    return bands, [QualityMask(raster, band.index, "its transparent colours", unseen)] * bool(unseen)
