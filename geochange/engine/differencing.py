"""The first pass: the per-pixel part of the difference as each block is read, then its neighbourhood part, counted.

Halos are taken from the planes between the two parts, so no block needs its neighbours' inputs.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from geochange.core.classing import Labeller
from geochange.core.detector import Difference
from geochange.core.histogram import BINS, Codes, Counts, count, encode
from geochange.core.pixels import NODATA, Floats
from geochange.core.validity import ON_EVERY_DATE, Cause
from geochange.cube.pieces import Piece, Pieces
from geochange.engine.decoding import Load, Reading
from geochange.engine.tasks import Task
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Blocks, Tiling
from geochange.grid import Window

# The code of NaN. A missing pixel's code is this plus its `Cause`, which is still NaN.
MISSING_CODE = int(encode(np.array([np.nan]), 0.0)[0])
_BLANK = int(Cause.MISSING) + ON_EVERY_DATE
BLANK_CODE = MISSING_CODE + _BLANK
PLANES, CAUSES, CODES, LABELS = "planes", "causes", "codes", "labels"


@dataclass(frozen=True)
class Counted:
    """What a task of the first pass tells the client. The histogram leaves out its empty bins."""

    codes: Codes = field(default_factory=lambda: np.empty(0, np.uint16))
    counts: Counts = field(default_factory=lambda: np.empty(0, np.int64))
    fills_seen: list[set[str]] = field(default_factory=list)
    glimpses: list[tuple[Window, Floats]] = field(default_factory=list)


@dataclass(frozen=True)
class Differencer:
    """Makes the scene's difference image, as codes about `centre`. With a `labeller`, its labels go with them."""

    difference: Difference
    centre: float
    tiling: Tiling
    thumbnail: Thumbnail | None
    labeller: Labeller | None = None

    @property
    def _led(self) -> Tiling:
        """The second part's cells are square, so that less of them is halo, and begin a halo before the first's.

        A block's halo then lies in blocks that were read before it, so that it can be finished at once, and only strips
        wait for the next row.
        """
        return self.tiling.squared(lead=self.difference.halo)

    def tasks(self, readings: list[Reading], keep: bool) -> tuple[list[Task], Blocks]:
        """Every task of the pass, in order, and the image that they leave. `readings` are of the tiling's blocks."""
        first = {reading.load.windows[0]: reading.task("planes", self._planes) for reading in readings}
        labels = [LABELS] if self.labeller else []
        planes, size = Blocks((PLANES, CAUSES, *labels), self.tiling, first), (2 + len(labels)) * keep
        second = {
            block: Task(CODES, partial(self._codes, block), planes.under(self._wider(block)), size * block.size)
            for block in self._led.blocks()
        }
        return [*first.values(), *second.values()], Blocks((CODES, *labels), self._led, second)

    def _wider(self, window: Window) -> Window:
        return window.grown(self.difference.halo).clipped(self.tiling.extent)

    def _planes(self, load: Load, *needs: Pieces) -> Pieces:
        (patch,), (block,), pieces, glimpses = load(needs), load.windows, [], []
        for cell in self.tiling.cells(block):
            if patch.is_blank(cell):  # most of a sparse mosaic
                pieces.append(Piece(CAUSES, cell, np.broadcast_to(np.uint8(_BLANK), (1, *cell.shape))))
                continue
            pixels, causes = patch.read(cell, integers=self.difference.takes_integers).as_pair()
            if self.thumbnail:
                glimpses.append(self.thumbnail.of_dates(pixels, cell))
            if causes is not None:
                pieces.append(Piece(CAUSES, cell, causes[None]))
            if causes is None or not causes.all():
                if self.labeller:  # first, since planes may overwrite the pixels
                    labels = self.labeller.labels(pixels)
                    labels = labels if causes is None else np.where(causes, np.uint8(NODATA), labels)
                    pieces.append(Piece(LABELS, cell, labels[None]))
                pieces.append(Piece(PLANES, cell, self.difference.planes(pixels)))
        return Pieces(pieces, Counted(fills_seen=patch.fills_seen, glimpses=glimpses))

    def _codes(self, block: Window, *needs: Pieces) -> Pieces:
        """Cells that are wholly missing are neither counted nor kept."""
        held, pieces = Pieces.joined(needs), []
        everything, filled = np.empty(block.size, np.uint16), 0
        for cell in self._led.cells(block):
            unseen, set_aside = held.assembled(CAUSES, cell, 0), None
            if unseen is not None and unseen[0, 0, 0] == _BLANK and (unseen == _BLANK).all():
                continue
            codes = everything[filled : filled + cell.size].reshape(1, *cell.shape)
            wider, filled = self._wider(cell), filled + cell.size
            if (planes := held.assembled(PLANES, wider, np.nan)) is not None:
                image, set_aside = self.difference.image(planes)
                codes[0] = encode(image[cell.within(wider)], self.centre)
            for causes in (None if set_aside is None else set_aside[cell.within(wider)], unseen):
                if causes is not None:
                    np.copyto(codes, causes + np.uint16(MISSING_CODE), where=causes > 0)
            pieces.append(Piece(CODES, cell, codes))
            if self.labeller and (labels := held.assembled(LABELS, cell, NODATA)) is not None:
                pieces.append(Piece(LABELS, cell, labels))
        counts = count(everything[:filled])
        used = np.arange(BINS, dtype=np.uint16)[counts > 0]
        return Pieces(pieces, Counted(used, counts[used]))
