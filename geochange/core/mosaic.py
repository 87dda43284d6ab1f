"""Level a mosaic: bring each pixel of the second date to the radiometry of the main tile, by the tile that fits it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from geochange.core.difference import Difference, Prepared
from geochange.core.filters import Smoother
from geochange.core.linear import Doubles
from geochange.core.methods.index import IndexChange
from geochange.core.pixels import Floats, Pixels
from geochange.core.radiometry import Radiometry

_RADIUS = 4
_FAR_COST = 0.8  # added to the misfit of a tile at the end of its reach
_WORST_FIT = 2.6  # in noise deviations per band; past this, a pixel has changed whichever tile it is in


@dataclass(frozen=True, eq=False)
class Tile:
    """A radiometry, and the (first, last) `rows` and `cols` of the box in which the sample saw it."""

    radiometry: Radiometry
    rows: tuple[int, int]
    cols: tuple[int, int]

    def outside(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """How far each row, and each column, of a window is from the box."""
        height, width = pixels.valid.shape
        rows, cols = pixels.top + np.arange(height), pixels.left + np.arange(width)
        down, across = np.abs(rows - rows.clip(*self.rows)), np.abs(cols - cols.clip(*self.cols))
        return down.astype(np.float32), across.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Tiles:
    """`white` whitens the residual of unchanged ground. The `others` may reach `margin` pixels past their boxes."""

    main: Tile
    others: tuple[Tile, ...]
    white: Doubles
    margin: float

    def levelled(self, pixels: Pixels) -> Pixels:
        near = [tile for tile in self.others if all(axis.min() <= self.margin for axis in tile.outside(pixels))]
        if not near:
            return pixels
        smoother, levelled = Smoother(pixels.valid), replace(pixels, values=pixels.values.copy())
        best, main = self._misfit(self.main, pixels, smoother), self.main.radiometry
        for tile in near:
            misfit, (down, across) = self._misfit(tile, pixels, smoother), tile.outside(pixels)
            better = (misfit < best) & pixels.valid & (down <= self.margin)[:, None] & (across <= self.margin)
            if better.any():
                np.copyto(best, misfit, where=better)
                own = tile.radiometry
                to_main = Radiometry(own.gain / main.gain, (own.offset - main.offset) / main.gain)
                np.copyto(levelled.after, to_main.normalised(pixels.values)[pixels.bands_before :], where=better)
        return levelled

    def _misfit(self, tile: Tile, pixels: Pixels, smoother: Smoother) -> Floats:
        """The pixel's own residual places a seam exactly, and that of its surroundings keeps noise from choosing.

        Where no tile fits, the nearest wins, and not the one that would hide most of the change.
        """
        residual = tile.radiometry.residual().then(self.white / np.sqrt(len(self.white))).of_image(pixels.values)
        misfit: Floats = np.sqrt(np.einsum("brc,brc->rc", residual, residual))
        np.fmin(misfit, _WORST_FIT + len(self.white) ** -0.5, out=misfit)
        misfit += smoother.square(misfit, _RADIUS)
        down, across = (np.minimum(far / np.float32(self.margin), 1) * _FAR_COST for far in tile.outside(pixels))
        misfit += down[:, None]
        misfit += across
        return misfit


@dataclass(frozen=True, eq=False)
class Mosaic(Prepared):
    """Any method, on levelled pixels."""

    @classmethod
    def around(cls, method: Difference, tiles: Tiles) -> Difference:
        count = len(tiles.others) + 1
        note = f"The pair looks like a mosaic: {count} parts of it were normalised, each with its own gain and offset."
        facts = {**method.facts, "radiometries": count}
        return cls.by(tiles.levelled, method, facts=facts, notes=(*method.notes, note), needs_more_sample=True)

    def delta(self, pixels: Pixels) -> Floats:
        return self.method.delta(pixels if isinstance(self.method, IndexChange) else self.prepare(pixels))
