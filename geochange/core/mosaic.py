"""Level a mosaic: bring each pixel of the second date to the radiometry of the main tile, by the tile that fits it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from geochange.core.difference import Difference
from geochange.core.filters import Smoother
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Doubles
from geochange.core.radiometry import Radiometry

_RADIUS = 4


@dataclass(frozen=True, eq=False)
class Tile:
    """A radiometry, and the top, left, bottom and right of the pixels that may use it."""

    radiometry: Radiometry
    extent: tuple[int, int, int, int]

    def part_of(self, pixels: Pixels) -> tuple[slice, slice]:
        top, left, bottom, right = (max(at, 0) for at in np.subtract(self.extent, 2 * (pixels.top, pixels.left)))
        return slice(top, bottom), slice(left, right)


@dataclass(frozen=True, eq=False)
class Tiles:
    """`white` whitens the residual of stable ground."""

    main: Radiometry
    others: tuple[Tile, ...]
    white: Doubles

    def levelled(self, pixels: Pixels) -> Pixels:
        near = [(tile, part) for tile in self.others if pixels.valid[part := tile.part_of(pixels)].any()]
        if not near:
            return pixels
        smoother, levelled = Smoother(pixels.valid), replace(pixels, values=pixels.values.copy())
        best = self._misfit(self.main, pixels, smoother)
        for tile, part in near:
            misfit = self._misfit(tile.radiometry, pixels, smoother)[part]
            better = (misfit < best[part]) & pixels.valid[part]
            if better.any():
                np.minimum(best[part], misfit, out=best[part])
                gain, offset = tile.radiometry.gain, tile.radiometry.offset - self.main.offset
                to_main = Radiometry(gain / self.main.gain, offset / self.main.gain)
                np.copyto(levelled.after[:, *part], to_main.applied(pixels.after[:, *part]), where=better)
        return levelled

    def _misfit(self, radiometry: Radiometry, pixels: Pixels, smoother: Smoother) -> Floats:
        """The pixel's own residual places a seam exactly; that of its surroundings keeps noise from choosing."""
        residual = radiometry.residual().then(self.white).of_image(pixels.values)
        misfit: Floats = np.sqrt(np.einsum("brc,brc->rc", residual, residual))
        misfit += smoother.square(np.fmin(misfit, 1e4), _RADIUS)
        return misfit


@dataclass(frozen=True, eq=False)
class Mosaic(Difference):
    """Any method, on levelled pixels."""

    method: Difference
    tiles: Tiles

    @classmethod
    def around(cls, method: Difference, tiles: Tiles) -> Mosaic:
        count = len(tiles.others) + 1
        note = f"The pair looks like a mosaic: {count} parts of it were normalised, each with its own gain and offset."
        return cls(
            method,
            tiles,
            halo=method.halo + _RADIUS,
            noise_bands=method.noise_bands,
            footing=method.footing,
            facts={**method.facts, "radiometries": count},
            notes=(*method.notes, note),
        )

    def image(self, pixels: Pixels) -> Floats:
        return self.method.image(self.tiles.levelled(pixels))

    def delta(self, pixels: Pixels) -> Floats:
        return self.method.delta(self.tiles.levelled(pixels))
