"""The cube: scenes on one grid, of which any window reads as scaled values and the pixels that each scene missed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geochange.core.fill import Fill
from geochange.core.pixels import Flags, Floats
from geochange.core.recipe import SarUnit
from geochange.core.stack import Stack
from geochange.core.validity import Cause, Range, buffered, classed, missing
from geochange.cube.exclusion import Exclusion
from geochange.cube.filled import find_fill
from geochange.cube.grids.placement import Nested, Placement, nearest, place
from geochange.cube.pieces import Pieces
from geochange.grid import Grid, Window
from geochange.sources.raster import MASK_BAND, Raster, Stored
from geochange.sources.reading import Read, read_all
from geochange.sources.scene import Band, Scene


@dataclass(frozen=True, eq=False)
class BandGroup:
    """The bands of one raster that are decoded together, and where they lie on the output grid."""

    raster: Raster
    indexes: tuple[int, ...]
    placement: Placement
    buffer: int

    def source(self, window: Window) -> Window:
        return self.placement.source(window.grown(self.buffer)).clipped(self.raster.grid.window)

    def is_as_read(self, bands: Sequence[Band], dtype: str) -> bool:
        """Whether its stored values are those `bands` of the cube just as they are, with no halo around them."""
        is_plain = all((b.scale, b.offset, b.dtype) == (1, 0, dtype) and not b.colours for b in bands)
        in_place = isinstance(self.placement, Nested) and self.placement.is_shift and not self.buffer
        return is_plain and in_place and self.indexes == tuple(band.index for band in bands)

    @property
    def name(self) -> Hashable:
        """That of the pieces that hold its stored values."""
        return self.raster.token, self.indexes

    @cached_property
    def stored_bytes(self) -> int:
        """Of one stored pixel."""
        return self.raster.empty(self.indexes, Window(0, 0, 1, 1)).nbytes


@dataclass(frozen=True, eq=False)
class SceneReader:
    """A small picklable description of how to read one scene. `shift` moves it by whole output pixels."""

    scene: Scene
    grid: Grid
    fills: tuple[Fill, ...] = ()
    shift: tuple[int, int] = (0, 0)
    sar: SarUnit | None = None
    holds_classes: bool = False  # so that it is resampled without averaging

    @cached_property
    def group_of(self) -> dict[tuple[Raster, int], BandGroup]:
        """The group that holds each band and mask."""
        indexes_of: dict[tuple[Raster, str], set[int]] = defaultdict(set)
        buffers: dict[tuple[Raster, str], int] = defaultdict(int)
        halo = max((fill.halo for fill in self.fills), default=0)
        wanted = [(band.raster, band.index, halo) for band in self.scene.bands]
        wanted += [(mask.raster, mask.index, mask.buffer) for mask in self.scene.masks]
        for raster, index, buffer in wanted:
            kind = raster, "mask" if index == MASK_BAND else raster.bands[index].dtype
            indexes_of[kind].update(raster.decoded_with(index))
            buffers[kind] = max(buffers[kind], buffer)
        grid = self.grid.cropped(self.grid.window.moved(*self.shift))
        groups = [
            BandGroup(kind[0], tuple(sorted(indexes)), place(kind[0].grid, grid), buffers[kind])
            for kind, indexes in indexes_of.items()
        ]
        return {(group.raster, index): group for group in groups for index in group.indexes}

    def group(self, band: Band) -> BandGroup:
        return self.group_of[band.raster, band.index]

    @property
    def groups(self) -> list[BandGroup]:
        return list(dict.fromkeys(self.group_of.values()))


class ScenePatch:
    """The stored values of one scene behind a window, from which any part of the window can be taken."""

    def __init__(self, reader: SceneReader, stored: dict[BandGroup, tuple[Stored, Window]]) -> None:
        self._reader, self._stored = reader, stored
        self._bands = [_shown(band, *self._find(band.raster, band.index)) for band in reader.scene.bands]
        self.fills_seen: set[str] = set()

    @cached_property
    def _has_gaps(self) -> bool:
        """Whether any value is missing. Most blocks have none, and then no cell need look for them."""
        bands = zip(self._reader.scene.bands, self._bands, self._ranges, strict=True)
        return any(missing(values, band.nodata, known) is not None for band, (_, values, _), known in bands)

    @cached_property
    def _ranges(self) -> list[Range]:
        return [Range.of(values) for _, values, _ in self._bands]

    @cached_property
    def _fills(self) -> list[Fill]:
        return [fill for fill in self._reader.fills if fill.may_be_in(self._ranges)]

    def _find(self, raster: Raster, index: int) -> tuple[BandGroup, Stored, Window]:
        group = self._reader.group_of[raster, index]
        values, held = self._stored[group]
        return group, values[group.indexes.index(index)], held

    def stored_bands(self) -> list[tuple[BandGroup, Stored, Window]]:
        """Each band's group, its values as the file has them, and the window of the file that they fill."""
        return self._bands

    def is_blank(self, window: Window) -> bool:
        """Whether the first band is missing all over `window`. It costs next to nothing where it is not."""
        (group, values, held), nodata = self._bands[0], self._reader.scene.bands[0].nodata
        cut = values[group.placement.source(window).clipped(held).within(held)]
        parts = cut[:1, :1], cut[::16, ::16], cut
        return not cut.size or (
            self._has_gaps and all((flags := missing(part, nodata)) is not None and flags.all() for part in parts)
        )

    def write(self, window: Window, out: Floats) -> Iterator[tuple[Cause, Flags]]:
        """Put the scaled bands in `out`, and yield the pixels to remove, by cause."""
        views = {group: group.placement.at(window) for group in self._stored}
        there = {group: views[group].source.clipped(held) for group, (_, held) in self._stored.items()}
        absent: dict[BandGroup, Flags] = {}
        for band, (group, values, held), target in zip(self._reader.scene.bands, self._bands, out, strict=True):
            cut = values[there[group].within(held)]
            if (flags := missing(cut, band.nodata) if self._has_gaps else None) is not None:
                absent[group] = absent[group] | flags if group in absent else flags
            with np.errstate(over="ignore", invalid="ignore"):
                if self._reader.holds_classes:
                    _scale(nearest(views[group], cut[None], there[group])[0], band, target)
                else:
                    _scale(views[group].average(cut, there[group], flags), band, target)

        for group, view in views.items():
            if (outside := view.outside()) is not None:
                yield Cause.MISSING, outside
            if group in absent:
                yield Cause.MISSING, view.touched(absent[group], there[group])
        for fill in self._fills:
            if (flags := find_fill(fill, self._bands, window, self._reader.shift)) is not None:
                self.fills_seen.add(str(fill))
                yield Cause.FILL, flags
        yield from self._masked(window)

    def _masked(self, window: Window) -> Iterator[tuple[Cause, Flags]]:
        for mask in self._reader.scene.masks:
            group, values, held = self._find(mask.raster, mask.index)
            wider = window.grown(mask.buffer)
            view = group.placement.at(wider)
            there = view.source.clipped(held)
            flags = classed(values[there.within(held)], mask.values, mask.bits, mask.below)
            if flags.any():
                yield mask.cause, buffered(view.touched(flags, there), mask.buffer)[window.within(wider)]


def _shown(band: Band, group: BandGroup, stored: Stored, held: Window) -> tuple[BandGroup, Stored, Window]:
    """A photograph with a colour table is its colours."""
    return group, np.frombuffer(band.colours, np.uint8)[stored] if band.colours else stored, held


def _scale(stored: Stored, band: Band, out: Floats) -> None:
    if band.scale == 1 and not band.offset:
        out[:] = stored
    elif np.can_cast(stored.dtype, np.float32):
        np.multiply(stored, band.scale, out=out, dtype=np.float32)
        out += band.offset
    else:  # rounded only after the offset has brought it near zero
        out[:] = stored * band.scale + band.offset


@dataclass(frozen=True, eq=False)
class Cube:
    """The scenes of a job on one grid, in order of time. A pair is a cube of two. `layers` are read after them."""

    scenes: tuple[SceneReader, ...]
    exclusion: Exclusion | None = None
    layers: tuple[SceneReader, ...] = ()

    @property
    def readers(self) -> tuple[SceneReader, ...]:
        return self.scenes + self.layers

    @property
    def grid(self) -> Grid:
        return self.scenes[0].grid

    @property
    def groups(self) -> list[BandGroup]:
        return [group for scene in self.readers for group in scene.groups]

    @property
    def band_count(self) -> int:
        return sum(len(reader.scene.bands) for reader in self.readers)

    @cached_property
    def exact_dtype(self) -> str:
        """The bands' own type if they share a small one and are used as stored; otherwise float32."""
        bands = [(band, scene.group(band)) for scene in self.scenes for band in scene.scene.bands]
        as_stored = all((b.scale, b.offset) == (1, 0) and not group.placement.describe() for b, group in bands)
        dtype, *others = {band.dtype for band, _ in bands}
        return dtype if as_stored and not others and dtype in ("uint8", "uint16", "int16") else "float32"

    @cached_property
    def _slots(self) -> dict[BandGroup, tuple[int, slice]]:
        """Each group's time and bands in a `Stack`, if all can be decoded straight into one. Otherwise empty."""
        slots = {}
        for time, reader in enumerate(self.readers):
            first = 0
            for group, run in itertools.groupby(reader.scene.bands, reader.group):
                if group in slots or not group.is_as_read(list(run), self.exact_dtype):
                    return {}
                slots[group] = time, slice(first, first + len(group.indexes))
                first += len(group.indexes)
        return slots

    def with_scene(self, position: int, scene: SceneReader) -> Cube:
        return replace(self, scenes=(*self.scenes[:position], scene, *self.scenes[position + 1 :]))

    def load(
        self, windows: Sequence[Window], given: Pieces, undecoded: Sequence[tuple[Hashable, Window]]
    ) -> list[Patch]:
        """The stored values behind each window: from the pieces that are `given`, and from the `undecoded` tiles."""
        reads: list[Read] = []

        def stored(group: BandGroup, held: Window, out: Stored | None) -> Stored:
            found = given.under(group.name, held)
            if found and found[0][1] == held:
                return found[0][0].part(held)
            out = group.raster.empty(group.indexes, held) if out is None else out
            for piece, part in found:
                out[:, *part.within(held)] = piece.part(part)
            parts = (tiles.clipped(held) for name, tiles in undecoded if name == group.name)
            reads.extend(Read(group.raster, group.indexes, p, out[:, *p.within(held)]) for p in parts if p.size)
            return out

        def patch(window: Window) -> tuple[dict[BandGroup, tuple[Stored, Window]], Stored | None]:
            held = {group: group.source(window) for group in self.groups}
            fits = undecoded and self._slots and all(held[group].shape == window.shape for group in self._slots)
            stack = self.empty(window, self.exact_dtype) if fits else None
            outs = {} if stack is None else {group: stack[slot] for group, slot in self._slots.items()}
            return {group: (stored(group, held[group], outs.get(group)), held[group]) for group in held}, stack

        found = list(map(patch, windows))
        read_all(reads)
        return [
            Patch(
                self, window, [ScenePatch(r, {group: held[group] for group in r.groups}) for r in self.readers], stack
            )
            for window, (held, stack) in zip(windows, found, strict=True)
        ]

    def empty(self, window: Window, dtype: str) -> Stored:
        """For the values of a `Stack`."""
        return np.empty((len(self.readers), max(len(r.scene.bands) for r in self.readers), *window.shape), dtype)


@dataclass(frozen=True)
class Patch:
    """The stored values of every scene behind `window`, any part of which can be read. They may lie in a `stack`."""

    cube: Cube
    window: Window
    scenes: list[ScenePatch]
    stack: Stored | None

    @property
    def fills_seen(self) -> list[set[str]]:
        return [scene.fills_seen for scene in self.scenes[: len(self.cube.scenes)]]

    def is_blank(self, window: Window) -> bool:
        return all(scene.is_blank(window) for scene in self.scenes)

    def read(self, window: Window, *, integers: bool = False) -> Stack:
        """With `integers`, values that need no scaling keep their stored type and place, so read each pixel once."""
        bands, causes = tuple(len(reader.scene.bands) for reader in self.cube.readers), None
        if integers and self.stack is not None:  # numpy skips writing an array onto itself
            values = self.stack[..., *window.within(self.window)]
        else:
            values = self.cube.empty(window, self.cube.exact_dtype if integers else "float32")
        for time, scene in enumerate(self.scenes):
            for cause, flags in sorted(scene.write(window, values[time, : bands[time]]), key=lambda found: -found[0]):
                causes = np.zeros((len(bands), *window.shape), np.uint8) if causes is None else causes
                np.copyto(causes[time], np.uint8(cause), where=flags)
        stack = Stack(window, values, bands, causes)
        return stack.without(self.cube.exclusion.covers(window)) if self.cube.exclusion else stack
