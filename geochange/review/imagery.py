"""The dates of any view, each with its own clouds and gaps. An overview serves the views that are too wide to read."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from geochange.core.pixels import Floats
from geochange.core.validity import Cause
from geochange.cube.pieces import Pieces
from geochange.engine.decoding import Load
from geochange.grid import Window
from geochange.review.ground import Ground, Proceed, View


class Imagery:
    """Values are (date, band, row, col), and NaN where a date has none."""

    def __init__(self, ground: Ground) -> None:
        self._ground, self._lock = ground, threading.Lock()
        self._depth = len(ground.cube.scenes), max(len(reader.scene.bands) for reader in ground.cube.scenes)
        self._overview = ground.overview.blank(np.nan, np.float32, *self._depth)
        self._left = dict.fromkeys(ground.tiling.blocks(ground.plan.frame))
        self._recent = lru_cache(2)(self.read)  # the view on the screen, and that around one pixel
        self._blocks = len(self._left)

    @property
    def surveyed(self) -> float:
        """The share of the overview that is filled."""
        return 1 - len(self._left) / self._blocks

    def survey(self, proceed: Proceed) -> None:
        """Fill the overview. After an interruption it goes on where it was."""

        def done(block: Window) -> None:
            del self._left[block]
            proceed(self.surveyed)

        if self._left:
            self._fill(self._overview, self._ground.overview, list(self._left), done)

    def values(self, view: View) -> Floats:
        ground = self._ground
        if ground.holds(view) and (ground.overview.step > 1 or not self._left):
            return self._overview[..., *ground.in_overview(view)]
        with self._lock:  # the dates of a view are asked for together, and read once
            return self._recent(view)

    def read(self, view: View) -> Floats:
        """From the scenes themselves."""
        values = view.blank(np.nan, np.float32, *self._depth)
        self._fill(values, view, self._ground.tiling.blocks(view.frame), lambda _: None)
        return values

    def _fill(self, values: Floats, view: View, blocks: Sequence[Window], done: Callable[[Window], None]) -> None:
        def add(facts: tuple[Window, list[tuple[Window, Floats]]]) -> None:
            for place, part in facts[1]:
                values[..., *place.slices] = part
            done(facts[0])

        ground = self._ground
        tasks = [ground.readings[block].task("look", partial(_look, ground, view)) for block in blocks]
        ground.runner.run("look", tasks, add)


def _look(ground: Ground, view: View, load: Load, *needs: Pieces) -> Pieces:
    (patch,), (block,), parts = load(needs), load.windows, []
    dates = len(ground.cube.scenes)
    for cell in (cell.clipped(view.frame) for cell in ground.tiling.cells(block)):
        if cell.size and not patch.is_blank(cell):
            stack = patch.read(cell, integers=True)
            place, values = view.of(stack.values[:dates], cell)
            values = values.astype(np.float32, copy=False)
            if stack.causes is not None:
                causes = view.of(stack.causes[:dates], cell)[1][:, None]
                # A cloud is worth seeing, but a composite holds only zeros under it.
                is_hidden = (causes == Cause.CLOUD) & (values == 0).all(axis=1, keepdims=True)
                np.copyto(values, np.nan, where=(causes == Cause.MISSING) | (causes == Cause.FILL) | is_hidden)
            parts.append((place, values))
    return Pieces(facts=(block, parts))
