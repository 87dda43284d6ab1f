"""Reading any window of the output grid as scaled, screened pixels of both dates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geochange.core.fill import Fill
from geochange.core.pixels import Bytes, Flags, Floats, Pixels
from geochange.core.recipe import SarUnit
from geochange.core.validity import Cause, buffered, classed, missing
from geochange.cube.filled import find_fill
from geochange.cube.grids.placement import Placement, nearest, place
from geochange.cube.loader import Loader
from geochange.cube.sampled_tiles import SampledTiles
from geochange.grid import Grid, Window
from geochange.sources.raster import MASK_BAND, Raster, Stored
from geochange.sources.scene import Band, Scene


@dataclass(frozen=True, eq=False)
class Layer:
    """The bands of one raster that are decoded together, and where they lie on the output grid."""

    raster: Raster
    indexes: tuple[int, ...]
    placement: Placement
    buffer: int

    def source(self, window: Window) -> Window:
        return self.placement.source(window.grown(self.buffer)).clipped(self.raster.grid.window)

    @property
    def bytes_per_pixel(self) -> float:
        """Stored bytes behind one output pixel."""
        return self.raster.empty(self.indexes, Window(0, 0, 1, 1)).nbytes * self.placement.ratio**2


@dataclass(frozen=True, eq=False)
class SceneReader:
    """A small picklable description of how to read one date. `shift` moves it by whole output pixels."""

    date: Scene
    grid: Grid
    fills: tuple[Fill, ...] = ()
    shift: tuple[int, int] = (0, 0)
    sar: SarUnit | None = None
    holds_classes: bool = False  # so that it is resampled without averaging

    @cached_property
    def layers(self) -> dict[tuple[Raster, int], Layer]:
        """The layer that holds each band and screen."""
        groups: dict[tuple[Raster, str], set[int]] = defaultdict(set)
        buffers: dict[tuple[Raster, str], int] = defaultdict(int)
        halo = max((fill.halo for fill in self.fills), default=0)
        wanted = [(band.raster, band.index, halo) for band in self.date.bands]
        wanted += [(screen.raster, screen.index, screen.buffer) for screen in self.date.screens]
        for raster, index, buffer in wanted:
            group = raster, "mask" if index == MASK_BAND else raster.bands[index].dtype
            groups[group].add(index)
            buffers[group] = max(buffers[group], buffer)
        grid = self.grid.cropped(self.grid.window.moved(*self.shift))
        layers = [
            Layer(group[0], tuple(sorted(indexes)), place(group[0].grid, grid), buffers[group])
            for group, indexes in groups.items()
        ]
        return {(layer.raster, index): layer for layer in layers for index in layer.indexes}

    @property
    def distinct_layers(self) -> list[Layer]:
        return list(dict.fromkeys(self.layers.values()))


class ScenePatch:
    """The stored values of one date behind a window, from which any part of the window can be taken."""

    def __init__(self, reader: SceneReader, stored: dict[Layer, tuple[Stored, Window]]) -> None:
        self._reader, self._stored = reader, stored
        self._bands = [_shown(band, *self._find(band.raster, band.index)) for band in reader.date.bands]
        self.fills_seen: set[str] = set()

    @cached_property
    def _has_gaps(self) -> bool:
        """Whether any value is missing. Most blocks have none, and then no cell need look for them."""
        bands = self._reader.date.bands
        return any(
            missing(values, band.nodata) is not None for band, (_, values, _) in zip(bands, self._bands, strict=True)
        )

    @cached_property
    def _fills(self) -> list[Fill]:
        return [fill for fill in self._reader.fills if fill.may_be_in([values for _, values, _ in self._bands])]

    def _find(self, raster: Raster, index: int) -> tuple[Layer, Stored, Window]:
        layer = self._reader.layers[raster, index]
        values, held = self._stored[layer]
        return layer, values[layer.indexes.index(index)], held

    def stored_bands(self) -> list[tuple[Layer, Stored, Window]]:
        """Each band's layer, its values as the file has them, and the window of the file that they fill."""
        return self._bands

    def is_blank(self, window: Window) -> bool:
        """Whether the first band is missing all over `window`. It costs next to nothing where it is not."""
        (layer, values, held), nodata = self._bands[0], self._reader.date.bands[0].nodata
        cut = values[layer.placement.source(window).clipped(held).within(held)]
        parts = cut[:1, :1], cut[::16, ::16], cut
        return not cut.size or (
            self._has_gaps and all((flags := missing(part, nodata)) is not None and flags.all() for part in parts)
        )

    def write(self, window: Window, out: Floats) -> Iterator[tuple[Cause, Flags]]:
        """Put the scaled bands in `out`, and yield the pixels to remove, by cause."""
        views = {layer: layer.placement.at(window) for layer in self._stored}
        there = {layer: views[layer].source.clipped(held) for layer, (_, held) in self._stored.items()}
        absent: dict[Layer, Flags] = {}
        for band, (layer, values, held), target in zip(self._reader.date.bands, self._bands, out, strict=True):
            cut = values[there[layer].within(held)]
            if (flags := missing(cut, band.nodata) if self._has_gaps else None) is not None:
                absent[layer] = absent[layer] | flags if layer in absent else flags
            with np.errstate(over="ignore", invalid="ignore"):
                if self._reader.holds_classes:
                    _scale(nearest(views[layer], cut[None], there[layer])[0], band, target)
                else:
                    _scale(views[layer].average(cut, there[layer], flags), band, target)

        for layer, view in views.items():
            if (outside := view.outside()) is not None:
                yield Cause.MISSING, outside
            if layer in absent:
                yield Cause.MISSING, view.touched(absent[layer], there[layer])
        for fill in self._fills:
            if (flags := find_fill(fill, self._bands, window, self._reader.shift)) is not None:
                self.fills_seen.add(str(fill))
                yield Cause.FILL, flags
        yield from self._screened(window)

    def _screened(self, window: Window) -> Iterator[tuple[Cause, Flags]]:
        for screen in self._reader.date.screens:
            layer, values, held = self._find(screen.raster, screen.index)
            wider = window.grown(screen.buffer)
            view = layer.placement.at(wider)
            there = view.source.clipped(held)
            flags = classed(values[there.within(held)], screen.values, screen.bits, screen.below)
            if flags.any():
                yield screen.cause, buffered(view.touched(flags, there), screen.buffer)[window.within(wider)]


def _shown(band: Band, layer: Layer, stored: Stored, held: Window) -> tuple[Layer, Stored, Window]:
    """A photograph with a colour table is its colours."""
    return layer, np.frombuffer(band.colours, np.uint8)[stored] if band.colours else stored, held


def _scale(stored: Stored, band: Band, out: Floats) -> None:
    if band.scale == 1 and not band.offset:
        out[:] = stored
    elif np.can_cast(stored.dtype, np.float32):
        np.multiply(stored, band.scale, out=out, dtype=np.float32)
        out += band.offset
    else:  # rounded only after the offset has brought it near zero
        out[:] = stored * band.scale + band.offset


@dataclass(frozen=True, eq=False)
class Reader:
    """The dates of a job, on one grid."""

    dates: tuple[SceneReader, ...]
    sampled: SampledTiles | None = None

    @property
    def grid(self) -> Grid:
        return self.dates[0].grid

    @property
    def layers(self) -> list[Layer]:
        return [layer for date in self.dates for layer in date.distinct_layers]

    @property
    def band_count(self) -> int:
        return sum(len(reader.date.bands) for reader in self.dates)

    @cached_property
    def exact_dtype(self) -> str:
        """The bands' own type if they share a small one and are used as stored; otherwise float32."""
        bands = [(band, date.layers[band.raster, band.index]) for date in self.dates for band in date.date.bands]
        as_stored = all((b.scale, b.offset) == (1, 0) and not layer.placement.describe() for b, layer in bands)
        dtype, *others = {band.dtype for band, _ in bands}
        return dtype if as_stored and not others and dtype in ("uint8", "uint16", "int16") else "float32"

    def with_date(self, position: int, date: SceneReader) -> Reader:
        return replace(self, dates=(*self.dates[:position], date, *self.dates[position + 1 :]))

    def load(self, windows: Sequence[Window], loader: Loader, halo: int = 0) -> list[Patch]:
        """Decode what is behind each window and its halo."""
        stored: list[dict[Layer, tuple[Stored, Window]]] = [{} for _ in windows]
        for layer in self.layers:
            overlap = layer.placement.overlap(2 * (halo + layer.buffer))
            for window, found in zip(windows, stored, strict=True):
                held = layer.source(window.grown(halo).clipped(self.grid.window))
                found[layer] = loader.load(layer.raster, layer.indexes, held, overlap, self.sampled), held
        return [
            Patch(self, [ScenePatch(date, {k: found[k] for k in date.distinct_layers}) for date in self.dates])
            for found in stored
        ]


@dataclass(frozen=True)
class Patch:
    reader: Reader
    dates: list[ScenePatch]

    def is_blank(self, window: Window) -> bool:
        return any(date.is_blank(window) for date in self.dates)

    def pixels(self, window: Window, *, integers: bool = False) -> tuple[Pixels, Bytes | None]:
        """Both dates of `window`, and each pixel's `Cause` if any is missing. `integers` may stay unconverted."""
        values = np.empty((self.reader.band_count, *window.shape), self.reader.exact_dtype if integers else "float32")
        split = len(self.reader.dates[0].date.bands)
        parts = zip(self.dates, (values[:split], values[split:]), strict=False)
        removed = [found for date, out in parts for found in date.write(window, out)]
        if not removed:
            return Pixels(values, np.ones(window.shape, bool), split, window.top, window.left), None
        causes = np.zeros(window.shape, np.uint8)
        for cause, flags in sorted(removed, key=lambda found: -found[0]):
            np.copyto(causes, np.uint8(cause), where=flags)
        valid = causes == 0
        np.copyto(values, 0, where=~valid)
        return Pixels(values, valid, split, window.top, window.left), causes
