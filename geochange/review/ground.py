"""The scenes of the job under review, as the page reads them: small windows at once, and everything by and by."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geochange.core.pixels import Flags
from geochange.cube.reader import Cube
from geochange.engine.decoding import Decoder, Reading
from geochange.engine.runners import Runner
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Tiling
from geochange.errors import PipelineError
from geochange.grid import Window
from geochange.workflow.plan import Plan

# A pass over the whole scene calls this after each block, with the share that is done. It may wait, or raise.
Proceed = Callable[[float], None]

_BLOCK = 512  # small, so that a view costs little more than its own pixels
_OVERVIEW_PIXELS, _OVERVIEW_BYTES = 6_000_000, 192 << 20
_MOST_SHOWN, _MOST_READ = 20_000_000, 120_000_000  # pixels of one view


@dataclass(frozen=True)
class View(Thumbnail):
    """Every `stride`-th pixel of the window `frame` of the scene."""

    stride: int = 1

    @property
    def step(self) -> int:
        return self.stride


@dataclass(frozen=True, eq=False)
class Ground:
    plan: Plan
    cube: Cube  # it knows its fill and its shift
    decoder: Decoder
    runner: Runner

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.of(self.cube, _BLOCK, self.runner)

    @cached_property
    def readings(self) -> dict[Window, Reading]:
        """Of each block. Tiles that are dear to make again, such as those of a composite or a URL, are kept."""
        rasters = [group.raster for group in self.cube.groups]
        is_cheap = all((raster.is_geotiff or raster.is_compound) and not raster.is_remote for raster in rasters)
        blocks = self.tiling.blocks()
        return dict(zip(blocks, self.decoder.plan(self.cube, blocks, keep=not is_cheap), strict=True))

    @cached_property
    def overview(self) -> View:
        """The part of the whole map that is held in memory."""
        most = min(_OVERVIEW_PIXELS, _OVERVIEW_BYTES / (4 * self.cube.band_count))
        return View(self.plan.frame, stride=math.ceil(math.sqrt(self.plan.frame.size / most)))

    def forgetful(self) -> Decoder:
        """A decoder whose tiles go with it."""
        return replace(self.decoder, kept=dict(self.decoder.kept))

    def view(self, window: Window, step: int) -> View:
        """`window` is in the map's pixels."""
        frame = self.plan.frame
        view = View(window.moved(frame.top, frame.left).clipped(frame), stride=step)
        is_large = view.frame.size > _MOST_SHOWN * step**2 or (view.frame.size > _MOST_READ and not self.holds(view))
        if step < 1 or is_large or not view.frame.size:
            raise PipelineError("That view is off the map or too large.")
        return view

    def holds(self, view: View) -> bool:
        """Whether the overview has every pixel of `view`."""
        frame, step = self.overview.frame, self.overview.step
        return not any(
            number % step for number in (view.step, view.frame.top - frame.top, view.frame.left - frame.left)
        )

    def in_overview(self, view: View) -> tuple[slice, slice]:
        step = self.overview.step
        rows, cols = (
            slice(a.start // step, -(-a.stop // step), view.step // step) for a in view.frame.within(self.plan.frame)
        )
        return rows, cols

    def inside(self, window: Window) -> Flags:
        """The pixels of a window of the scene that are mapped."""
        frame, outline, flags = self.plan.frame, self.plan.outline, np.zeros(window.shape, bool)
        if (part := window.clipped(frame)).size:
            flags[part.within(window)] = outline.covers(part.moved(-frame.top, -frame.left)) if outline else True
        return flags
