"""Which task decodes which tile, planned before anything is read, so that each tile is decoded once.

A tile that one block needs is decoded by that block. One that several need, or a later pass, has a task of its own.
The chunks of an array are its tiles, and each tile of a composite is a task that needs those of its scenes.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from geochange.cube.composite import Composite
from geochange.cube.pieces import Piece, Pieces
from geochange.cube.reader import BandGroup, Cube, Patch
from geochange.engine.compositing import composite_tasks
from geochange.engine.tasks import Task, Work
from geochange.grid import Window
from geochange.sources.reading import Read, read_all

if TYPE_CHECKING:
    from geochange.sources.arrays import ArrayInput

Tile = tuple[Hashable, Window]  # a band group's name, and a window of its raster

_MARGIN = 1024  # pixels, so that tiles are not cut, and stay the same if a date is shifted
_MOST_KEPT_BYTES = 4 << 30  # tiles beyond this are decoded again, so that a mosaic cannot fill a disk


class Load(NamedTuple):
    """The part of a task that reads: it gets the patches of `windows` from its pieces and from `undecoded` tiles."""

    cube: Cube
    windows: Sequence[Window]
    undecoded: Sequence[Tile]

    def __call__(self, needs: Sequence[Pieces]) -> list[Patch]:
        return self.cube.load(self.windows, Pieces.joined(needs), self.undecoded)


class Reading(NamedTuple):
    load: Load
    needs: list[Task]

    def task(self, name: str, work: Work, others: Sequence[Task] = ()) -> Task:
        """`work` is called with the `Load`, then with the results of the tasks that it needs."""
        names = {name for name, _ in self.load.undecoded}
        reads = [group.raster for group in self.load.cube.groups if group.name in names]
        return Task(name, partial(work, self.load), [*self.needs, *others], reads=reads)


@dataclass
class Decoder:
    """`arrays` are the inputs that are no files, by their rasters' names. `kept` tiles serve every later plan."""

    arrays: Mapping[str, ArrayInput]
    kept: dict[Tile, Task] = field(default_factory=dict)
    composites: dict[str, Composite] = field(default_factory=dict)  # by their rasters' tokens
    makers: list[Callable[[Sequence[Tile], Decoder], dict[Tile, Task]]] = field(default_factory=list)  # of other tiles
    _kept_bytes: int = 0

    def plan(self, cube: Cube, blocks: Sequence[Window], *, keep: bool = False) -> list[Reading]:
        """How to read each block. With `keep`, a later pass reads them again."""
        return self._plan(cube, [[block] for block in blocks], keep, is_sample=False)

    def plan_sample(self, cube: Cube, rows: Sequence[Sequence[Window]], *, keep: bool = True) -> list[Reading]:
        """How to read each row of small windows. Each costs a whole tile, which is kept for the pass that follows."""
        return self._plan(cube, rows, keep, is_sample=True)

    @property
    def has_room_to_spare(self) -> bool:
        """For the tiles of single scenes, which must not crowd out those of their composite."""
        return 4 * self._kept_bytes < _MOST_KEPT_BYTES

    def release(self, *, at_once: bool = True) -> None:
        """Or else each tile stays for the pass that is planned, until it has been used."""
        for task in self.kept.values():
            task.keep, task.kept = 0, None if at_once else task.kept
        self.kept, self._kept_bytes = {}, 0

    def _plan(self, cube: Cube, items: Sequence[Sequence[Window]], keep: bool, is_sample: bool) -> list[Reading]:
        groups = {group.name: group for group in cube.groups}
        used = {
            name: group.source(cube.grid.window).grown(_MARGIN).aligned(_MARGIN, _MARGIN)
            for name, group in groups.items()
        }
        sources = [
            [(name, group.source(window)) for name, group in groups.items() for window in item] for item in items
        ]
        tiles = [
            dict.fromkeys(
                (name, tile) for name, held in wanted for tile in self._tiles(groups[name], held, used[name], is_sample)
            )
            for wanted in sources
        ]
        # The tiles of a VRT's sources lie anywhere, so a sample gains nothing by decoding around its windows.
        lasting = {name for name, group in groups.items() if keep and not (is_sample and group.raster.is_compound)}
        users, owners, readings = Counter(itertools.chain(*tiles)), dict(self.kept), []
        made = self._composite_tiles(groups, [tile for tile in users if tile not in owners])
        for item, wanted, own in zip(items, sources, tiles, strict=True):
            fresh = [tile for tile in own if tile not in owners]
            for tile in fresh:
                if tile in made:
                    owners[tile] = made[tile]
                    if keep:
                        self._keep(made[tile], [tile], groups)
                elif array := self.arrays.get(groups[tile[0]].raster.path):
                    work = partial(_from_chunk, *tile, groups[tile[0]].indexes)
                    owners[tile] = Task("chunk", work, [array.lazy(tile[1])], reads=[array.raster])
                    if keep and not array.is_sliceable:
                        self._keep(owners[tile], [tile], groups)
            if apart := [tile for tile in fresh if tile not in owners and (users[tile] > 1 or tile[0] in lasting)]:
                runs = [(groups[name], run) for name, run in _runs(apart)]
                task = Task("read", partial(_decode, runs), reads=[group.raster for group, _ in runs])
                owners |= dict.fromkeys(apart, task)
                if any(name in lasting for name, _ in apart):
                    self._keep(task, apart, groups)
            first = {owners[tile] for tile in fresh if tile in owners}
            needs = dict.fromkeys(owners[tile] for tile in own if tile in owners)
            load = Load(cube, item, _runs([tile for tile in own if tile not in owners]))
            readings.append(Reading(load, [task if task in first else task.cut(wanted) for task in needs]))
        return readings

    def _composite_tiles(self, groups: dict[Any, BandGroup], tiles: Sequence[Tile]) -> dict[Tile, Task]:
        made: dict[Tile, Task] = {}
        for name, group in groups.items():
            if side := self.composites.get(group.raster.token):
                tasks = composite_tasks(side, name, [tile for its, tile in tiles if its == name], self)
                made |= {(name, tile): task for tile, task in tasks.items()}
        for maker in self.makers:
            made |= maker(tiles, self)
        return made

    def _tiles(self, group: BandGroup, window: Window, used: Window, is_sample: bool) -> list[Window]:
        if not window.size:
            return []
        if array := self.arrays.get(group.raster.path):
            chunks = array.chunks_under(window)
            return [chunk.clipped(window) for chunk in chunks] if is_sample and array.is_sliceable else chunks
        tiles = group.raster.tiles_under(window)
        # Of a strip far wider than an area of interest, only the part that is `used` is worth holding.
        return [tile.clipped(used) for tile in tiles] if window.clipped(used) == window else tiles

    def _keep(self, task: Task, tiles: list[Tile], groups: Mapping[Hashable, BandGroup]) -> None:
        size = sum(window.size * groups[name].stored_bytes for name, window in tiles)
        if self._kept_bytes + size <= _MOST_KEPT_BYTES:
            task.keep, self._kept_bytes = task.keep + size, self._kept_bytes + size
            self.kept |= dict.fromkeys(tiles, task)


def _runs(tiles: Sequence[Tile]) -> list[Tile]:
    """Tiles that follow each other in a row, joined: they lie together in the file."""
    runs: list[Tile] = []
    for name, tile in tiles:
        if runs and runs[-1] == (name, tile._replace(left=runs[-1][1].left, right=tile.left)):
            tile = tile._replace(left=runs.pop()[1].left)
        runs.append((name, tile))
    return runs


def _decode(runs: Sequence[tuple[BandGroup, Window]]) -> Pieces:
    reads = [Read(group.raster, group.indexes, run, group.raster.empty(group.indexes, run)) for group, run in runs]
    read_all(reads)
    return Pieces([Piece(group.name, run, read.out) for (group, run), read in zip(runs, reads, strict=True)])


def _from_chunk(name: Hashable, window: Window, indexes: tuple[int, ...], chunk: Any) -> Pieces:
    return Pieces([Piece(name, window, chunk if len(indexes) == len(chunk) else chunk[list(indexes)])])
