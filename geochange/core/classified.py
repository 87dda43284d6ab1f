"""One block of the map: what the fitted stages make of it, as named layers that are computed when first asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from geochange.core.classing import Labeller
from geochange.core.detector import Decision, Difference
from geochange.core.histogram import BINS, Codes, decode
from geochange.core.pixels import NODATA, Bytes, Floats, Pixels
from geochange.grid import Window


@dataclass(frozen=True, eq=False)
class Stages:
    """All that was fitted. The difference image is stored as codes about `centre`."""

    difference: Difference
    centre: float
    decision: Decision
    labeller: Labeller

    @cached_property
    def grades(self) -> Bytes:
        """The grade of each code."""
        with np.errstate(invalid="ignore"):
            return self.decision.grades(decode(np.arange(BINS, dtype=np.uint16), self.centre))


@dataclass(frozen=True, eq=False)
class Classified:
    """`codes` and `labels` hold the window `held`, which is `window` with a halo. Layers cover `window` alone.

    Floats are computed over `cells`, so that the block's size cannot change their rounding. `pixels` reads a cell of
    the scenes, for a layer that says that it needs them.
    """

    stages: Stages
    window: Window
    held: Window
    codes: Codes
    labels: Callable[[], Bytes]
    cells: list[Window]
    pixels: Callable[[Window], Pixels]

    @property
    def own_codes(self) -> Codes:
        return self.codes[self.window.within(self.held)]

    @cached_property
    def mask(self) -> Bytes:
        grades = np.asarray(cv2.LUT(self.codes, self.stages.grades), np.uint8)
        if grades[0, 0] == NODATA and grades.min() == NODATA:  # most of a sparse mosaic
            return np.full(self.window.shape, NODATA, np.uint8)
        return self.stages.decision.mask(grades)[self.window.within(self.held)].copy()

    def classes(self, mask: Bytes) -> Bytes:
        """The class map under `mask`, which is this block's once small regions are dropped."""
        labeller = self.stages.labeller
        return labeller.classes_of(mask, labeller.voted(self.labels())[self.window.within(self.held)])

    @cached_property
    def difference(self) -> Floats:
        return decode(self.own_codes, self.stages.centre)

    @cached_property
    def probability(self) -> Floats:
        def of(cell: Window) -> Floats:
            wider = cell.grown(self.stages.decision.halo).clipped(self.held)
            image = decode(self.codes[wider.within(self.held)], self.stages.centre)
            return self.stages.decision.probability(image)[cell.within(wider)]

        return self._by_cell(of)

    @cached_property
    def delta(self) -> Floats:
        delta = self._by_cell(lambda cell: self.stages.difference.delta(self.pixels(cell)))
        if (unseen := self.mask == NODATA).any():  # the difference may have set more aside than the scenes miss
            np.copyto(delta, np.nan, where=unseen)
        return delta

    @cached_property
    def days(self) -> Floats:
        """When each pixel's departure began, which a monitor's pair holds last."""
        return self._by_cell(lambda cell: self.pixels(cell).values[-1])

    def _by_cell(self, of: Callable[[Window], Floats]) -> Floats:
        first = of(self.cells[0])
        layer = np.empty((*first.shape[:-2], *self.window.shape), np.float32)
        for position, cell in enumerate(self.cells):
            layer[..., *cell.within(self.window)] = of(cell) if position else first
        return layer
