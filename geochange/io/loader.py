"""Fetching stored values inside one task, from files or from the array chunks that dask delivered."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from rasterio.io import DatasetReader

from geochange.grid import Window
from geochange.io.gdal import opened
from geochange.io.raster import Raster, Stored
from geochange.io.rims import Rims

# For each array by name: pieces of it, as (top, left, values).
Chunks = Mapping[str, list[tuple[int, int, Stored]]]


class Loader(ExitStack):
    """Holds one file open at a time, so no handle outlives its task or is shared between threads."""

    def __init__(self, chunks: Chunks, rims: Rims | None = None) -> None:
        super().__init__()
        self._chunks, self._rims = chunks, rims
        self._open: tuple[Raster, DatasetReader] | None = None

    def load(self, raster: Raster, indexes: tuple[int, ...], window: Window, overlap: int = 0) -> Stored:
        """`overlap` is how many pixels `window` shares with the windows of neighbouring tasks."""
        empty = partial(raster.empty, indexes)

        def decode(out: Stored, part: Window) -> None:
            raster.read_into(out, self._dataset(raster), indexes, part)

        if window.size and self._rims and not raster.is_array:
            extent = raster.grid.window
            return self._rims.read((raster, indexes), window, overlap, raster.tile, extent, empty, decode)
        out = empty(window)
        if raster.is_array:
            for top, left, values in self._chunks[raster.path]:
                held = Window(0, 0, *values.shape[1:]).moved(top, left)
                if (part := held.clipped(window)).size:
                    out[:, *part.within(window)] = values[:, *part.within(held)][list(indexes)]
        elif window.size:
            decode(out, window)
        return out

    def _dataset(self, raster: Raster) -> DatasetReader:
        if not self._open or self._open[0] is not raster:
            self.close()
            self._open = raster, self.enter_context(opened(raster.path, raster.settings))
        return self._open[1]
