"""The second pass: the layers of each block of the output, and its share of the totals, made where its codes are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.classified import Classified, Stages
from geochange.core.histogram import Codes
from geochange.core.pixels import CHANGED, NODATA, Bytes, Flags
from geochange.core.regions import BlockVerdict, drop_small, label_block
from geochange.core.validity import Cause
from geochange.cube.grids.areas import PixelAreas
from geochange.cube.pieces import Pieces
from geochange.cube.reader import Cube
from geochange.engine.decoding import Decoder, Load
from geochange.engine.differencing import BLANK_CODE, CODES, MISSING_CODE
from geochange.engine.tasks import Task
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Blocks, Tiling
from geochange.grid import Window
from geochange.outputs.layers import LAYERS, reads_scenes
from geochange.outputs.polygons import BlockOutlines, outline_block

if TYPE_CHECKING:
    from geochange.cube.grids.aoi import Outline


@dataclass(frozen=True)
class Finished:
    window: Window
    layers: dict[str, NDArray[Any]]
    changed: int
    changed_area: float
    nodata_by_cause: Counter[str]
    outlines: BlockOutlines | None
    glimpses: dict[str, tuple[Window, NDArray[Any]]]


@dataclass(frozen=True)
class Classifier:
    """The output is the window `frame` of the scene, less what lies outside `outline`.

    `wanted` names what to make: keys of `LAYERS`, polygons, or thumbnail.
    """

    stages: Stages
    tiling: Tiling
    frame: Window
    outline: Outline | None  # in the output's pixels
    areas: PixelAreas | None
    wanted: frozenset[str]

    @property
    def blocks(self) -> list[Window]:
        """In the output's pixels, row by row."""
        return Window(0, 0, *self.frame.shape).split(*self.tiling.output_block)

    def region_tasks(self, codes: Blocks) -> list[Task]:
        return [Task("regions", partial(self._label, block), codes.under(self._held(block))) for block in self.blocks]

    def tasks(
        self, codes: Blocks, cube: Cube, decoder: Decoder, verdicts: Mapping[Window, BlockVerdict]
    ) -> dict[Window, Task]:
        """Each gives a `Finished` block. `verdicts` say which regions stay, if regions were joined."""
        works = {b: (partial(self._finish, b, verdicts.get(b)), codes.under(self._held(b))) for b in self.blocks}
        if not reads_scenes(self.wanted):
            return {block: Task("classify", partial(work, None), needs) for block, (work, needs) in works.items()}
        readings = decoder.plan(cube, [self._in_scene(block) for block in works])
        return {block: reading.task("classify", *works[block]) for block, reading in zip(works, readings, strict=True)}

    def _in_scene(self, window: Window) -> Window:
        return window.moved(self.frame.top, self.frame.left)

    def _held(self, block: Window) -> Window:
        return self._in_scene(block).grown(self.stages.decision.halo).clipped(self.tiling.extent)

    def _classified(self, block: Window, load: Load | None, needs: tuple[Pieces, ...]) -> Classified:
        held, patches = self._held(block), load(needs) if load else []
        found = Pieces.joined(needs).assembled(CODES, held, BLANK_CODE)
        codes = np.full(held.shape, BLANK_CODE, np.uint16) if found is None else found[0]
        cells = [self._in_scene(cell) for cell in block.split(*self.tiling.cell)]
        return Classified(
            self.stages, self._in_scene(block), held, codes, cells, lambda cell: patches[0].read(cell).as_pair()[0]
        )

    def _label(self, block: Window, *needs: Pieces) -> Pieces:
        mask = self._classified(block, None, needs).mask
        if self.outline:
            mask[~self.outline.covers(block)] = NODATA
        return Pieces(facts=label_block(mask, block, self._pixel_areas(block)))

    def _finish(self, block: Window, verdict: BlockVerdict | None, load: Load | None, *needs: Pieces) -> Pieces:
        classified, inside = self._classified(block, load, needs), self.outline.covers(block) if self.outline else None
        causes = _causes(classified.mask, classified.own_codes, inside)
        made_from = {"polygons": "probability", "thumbnail": "difference"}
        names = {"mask", *(made_from.get(name, name) for name in self.wanted)} & LAYERS.keys()
        layers = {name: getattr(classified, name) for name in names}
        for name, layer in layers.items() if inside is not None else ():
            layer[..., ~inside] = LAYERS[name].nodata  # type: ignore[operator]
        layers["mask"] = mask = drop_small(layers["mask"], verdict) if verdict else layers["mask"]

        outlines, glimpses, changed = None, {}, mask == CHANGED
        if verdict and "polygons" in self.wanted:
            outlines = outline_block(mask, layers["probability"], block, verdict, self._pixel_areas(block))
        if "thumbnail" in self.wanted:
            glimpses = {n: Thumbnail(self.frame).of(layers[n], classified.window) for n in ("mask", "difference")}
        area = self.areas.total(changed, block) if self.areas else 0.0
        wanted = {name: layers[name] for name in self.wanted & layers.keys()}
        return Pieces(facts=Finished(block, wanted, int(np.count_nonzero(changed)), area, causes, outlines, glimpses))

    def _pixel_areas(self, window: Window) -> NDArray[np.float64] | float:
        return self.areas.weights(window) if self.areas else 1.0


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
