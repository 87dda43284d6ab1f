"""The second pass: the Bayes rule and spatial context, a pure function of the difference image and the fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.detector import Decision
from geochange.core.histogram import BINS, Codes, decode
from geochange.core.pixels import NODATA, Bytes, Flags, Floats
from geochange.core.validity import Cause
from geochange.cube.loader import Loader
from geochange.engine.differencing import BLANK_CODE, MISSING_CODE, DifferenceImage
from geochange.grid import Grid, Window
from geochange.outputs.cog import CELL

if TYPE_CHECKING:
    from geochange.cube.grids.aoi import Outline


@dataclass(frozen=True)
class Classified:
    """One block of the output grid. `layers` holds the float layers that were asked for."""

    window: Window
    mask: Bytes
    layers: dict[str, Floats]
    nodata_by_cause: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Classifier:
    """Gives any block of the output, which is the window `frame` of the scene, less what lies outside `outline`."""

    image: DifferenceImage
    decision: Decision
    frame: Window
    outline: Outline | None  # in the output's pixels

    @property
    def grid(self) -> Grid:
        return self.image.reader.grid.cropped(self.frame)

    @cached_property
    def grades(self) -> Bytes:
        """The grade of each code."""
        with np.errstate(invalid="ignore"):
            return self.decision.grades(decode(np.arange(BINS, dtype=np.uint16), self.image.centre))

    def reach(self, window: Window) -> list[Window]:
        """The pixels of the dates that a window of the output depends on."""
        return self.image.reach(self._wider(window))

    def in_scene(self, window: Window) -> Window:
        return window.moved(self.frame.top, self.frame.left)

    def _wider(self, window: Window) -> Window:
        return self.in_scene(window).grown(self.decision.halo).clipped(self.image.tiling.extent)

    def classify(self, block: Window, loader: Loader, wanted: Collection[str] = ()) -> Classified:
        held = self._wider(block)
        codes = self.image.codes(held, loader)
        own = self.in_scene(block).within(held)
        if codes[0, 0] == BLANK_CODE and (codes == BLANK_CODE).all():  # most of a sparse mosaic
            mask = np.full(block.shape, NODATA, np.uint8)
        else:
            mask = self.decision.mask(np.asarray(cv2.LUT(codes, self.grades), np.uint8))[own].copy()
        layers: dict[str, Floats] = {}
        if "difference" in wanted:
            layers["difference"] = decode(codes[own], self.image.centre)
        if "probability" in wanted:
            layers["probability"] = self._probability(block, codes, held)
        if "delta" in wanted:
            layers["delta"] = self._delta(block, loader)

        inside = self.outline.covers(block) if self.outline else None
        causes = _causes(mask, codes[own], inside)
        if inside is not None:
            mask[~inside] = NODATA
            for layer in layers.values():
                layer[..., ~inside] = np.nan
        return Classified(block, mask, layers, causes)

    def _probability(self, block: Window, codes: Codes, held: Window) -> Floats:
        probability = np.empty(block.shape, np.float32)
        for cell in block.split(*CELL):
            wider = self._wider(cell)
            found = self.decision.probability(decode(codes[wider.within(held)], self.image.centre))
            probability[cell.within(block)] = found[self.in_scene(cell).within(wider)]
        return probability

    def _delta(self, block: Window, loader: Loader) -> NDArray[np.float32]:
        tiling, delta = self.image.tiling, None
        for part in block.split(*tiling.block):
            (patch,) = self.image.reader.load([self.in_scene(part)], loader)
            for cell in part.split(*tiling.cell):  # on the output's own lines, so that no block cuts a cell
                found = self.image.difference.delta(patch.pixels(self.in_scene(cell))[0])
                if delta is None:
                    delta = np.empty((len(found), *block.shape), np.float32)
                delta[:, *cell.within(block)] = found
        assert delta is not None
        return delta


def _causes(mask: Bytes, codes: Codes, inside: Flags | None) -> Counter[str]:
    found: Counter[str] = Counter()
    if inside is not None:
        found["outside_aoi"] = inside.size - int(np.count_nonzero(inside))
    left = int(np.count_nonzero(mask == NODATA)) if mask.max() == NODATA else 0
    for cause in (Cause.MISSING, *(cause for cause in Cause if cause != Cause.MISSING)):
        if left:
            flags = codes == MISSING_CODE + int(cause)
            left -= (count := int(np.count_nonzero(flags)))
            found[cause.name.lower()] = count if inside is None else int(np.count_nonzero(flags & inside))
    return found
