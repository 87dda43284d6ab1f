"""The second pass: the layers of each block of the output, and its share of the totals, made where its codes are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.classified import Classified, Stages
from geochange.core.histogram import Codes
from geochange.core.pixels import CHANGED, NODATA, Bytes, Flags, Pixels
from geochange.core.regions import BlockVerdict, drop_small, label_block
from geochange.core.validity import ON_EVERY_DATE, Cause
from geochange.cube.grids.areas import PixelAreas
from geochange.cube.pieces import Pieces
from geochange.cube.reader import Cube
from geochange.engine.census import Census
from geochange.engine.decoding import Decoder, Load
from geochange.engine.differencing import BLANK_CODE, CODES, LABELS, MISSING_CODE
from geochange.engine.tasks import Task
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Blocks, Tiling
from geochange.grid import Window
from geochange.outputs.layers import LAYERS, reads_scenes
from geochange.outputs.polygons import BlockOutlines, outline_block

if TYPE_CHECKING:
    from geochange.cube.grids.aoi import Outline
    from geochange.cube.grids.features import Placed

OUTSIDE_IMAGES = "outside_images"


@dataclass(frozen=True)
class Finished:
    window: Window
    layers: dict[str, NDArray[Any]]
    changed: int
    changed_area: float
    nodata_by_cause: Counter[str]
    outlines: BlockOutlines | None
    glimpses: dict[str, tuple[Window, NDArray[Any]]]
    census: Census | None
    by_date: dict[int, float]  # the changed area, or else pixels


@dataclass(frozen=True)
class Classifier:
    """The output is the window `frame` of the scene, less what lies outside `outline`.

    `wanted` names what to make: keys of `LAYERS`, polygons, thumbnail, or census. A map that `has_clipped_edges`
    ends where the images do. `zones` are in the output's pixels.
    """

    stages: Stages
    tiling: Tiling
    frame: Window
    outline: Outline | None  # in the output's pixels
    areas: PixelAreas | None
    wanted: frozenset[str]
    has_clipped_edges: bool = False
    zones: Placed | None = None

    @property
    def blocks(self) -> list[Window]:
        """In the output's pixels, row by row."""
        return Window(0, 0, *self.frame.shape).split(*self.tiling.output_block)

    @property
    def needs_labels(self) -> bool:
        return bool(self.wanted & {"classes", "census", "polygons"})

    def region_tasks(self, codes: Blocks) -> list[Task]:
        return [Task("regions", partial(self._label, block), codes.under(self._held(block))) for block in self.blocks]

    def tasks(
        self, codes: Blocks, cube: Cube, decoder: Decoder, verdicts: Mapping[Window, BlockVerdict]
    ) -> dict[Window, Task]:
        """Each gives a `Finished` block. `verdicts` say which regions stay, if regions were joined."""
        works = {
            b: (partial(self._for(b)._finish, b, verdicts.get(b)), codes.under(self._held(b))) for b in self.blocks
        }
        if not reads_scenes(self.wanted):
            return {block: Task("classify", partial(work, None), needs) for block, (work, needs) in works.items()}
        readings = decoder.plan(cube, [self._in_scene(block) for block in works])
        return {block: reading.task("classify", *works[block]) for block, reading in zip(works, readings, strict=True)}

    def _for(self, block: Window) -> Classifier:
        """A task carries only the zones that it needs."""
        return replace(self, zones=self.zones.near(block)) if self.zones else self

    def _in_scene(self, window: Window) -> Window:
        return window.moved(self.frame.top, self.frame.left)

    def _held(self, block: Window) -> Window:
        halo = max(self.stages.decision.halo, self.stages.labeller.halo)
        return self._in_scene(block).grown(halo).clipped(self.tiling.extent)

    def _classified(self, block: Window, load: Load | None, needs: tuple[Pieces, ...]) -> Classified:
        held, patches = self._held(block), load(needs) if load else []
        found = Pieces.joined(needs).assembled(CODES, held, BLANK_CODE)
        codes = np.full(held.shape, BLANK_CODE, np.uint16) if found is None else found[0]
        cells = [self._in_scene(cell) for cell in block.split(*self.tiling.cell)]

        def labels() -> Bytes:
            found = Pieces.joined(needs).assembled(LABELS, held, NODATA)
            return np.full(held.shape, NODATA, np.uint8) if found is None else found[0]

        def pixels(cell: Window) -> Pixels:
            return patches[0].read(cell, integers=self.stages.difference.takes_integers).as_pair()[0]

        return Classified(self.stages, self._in_scene(block), held, codes, labels, cells, pixels)

    def _label(self, block: Window, *needs: Pieces) -> Pieces:
        mask = self._classified(block, None, needs).mask
        if self.outline:
            mask[~self.outline.covers(block)] = NODATA
        return Pieces(facts=label_block(mask, block, self._pixel_areas(block)))

    def _finish(self, block: Window, verdict: BlockVerdict | None, load: Load | None, *needs: Pieces) -> Pieces:
        classified, inside = self._classified(block, load, needs), self.outline.covers(block) if self.outline else None
        causes = _causes(classified.mask, classified.own_codes, inside)
        made_from = {"polygons": "probability", "thumbnail": "difference"}
        names = {"mask", *(made_from.get(name, name) for name in self.wanted)} & (LAYERS.keys() - {"classes", "date"})
        layers = {name: getattr(classified, name) for name in names}
        for name, layer in layers.items() if inside is not None else ():
            layer[..., ~inside] = LAYERS[name].nodata  # type: ignore[operator]
        layers["mask"] = mask = drop_small(layers["mask"], verdict) if verdict else layers["mask"]
        if self.needs_labels:
            layers["classes"] = classified.classes(mask)
        by_date: dict[int, float] = {}
        if "date" in self.wanted:
            from geochange.core.monitoring.dates import dated

            layers["date"], by_date = dated(classified.days, mask, self._pixel_areas(block))

        outside = None if inside is None else ~inside
        if self.has_clipped_edges and causes[OUTSIDE_IMAGES]:
            outside = (mask == NODATA) & (classified.own_codes - np.uint16(MISSING_CODE + ON_EVERY_DATE) <= Cause.FILL)
        outlines, glimpses, census, changed = None, {}, None, mask == CHANGED
        if "census" in self.wanted:
            census = Census.of(layers["classes"], outside, block, self.areas, self.zones)
        if verdict and "polygons" in self.wanted:
            areas = self._pixel_areas(block)
            outlines = outline_block(mask, layers["probability"], layers["classes"], block, verdict, areas)
        if "thumbnail" in self.wanted:
            shown = {name: layers.get(name) for name in ("mask", "difference", "classes")} | {"outside": outside}
            thumbnail = Thumbnail(self.frame)
            glimpses = {name: thumbnail.of(one, classified.window) for name, one in shown.items() if one is not None}
        area = self.areas.total(changed, block) if self.areas else 0.0
        wanted = {name: layers[name] for name in self.wanted & layers.keys()}
        count = int(np.count_nonzero(changed))
        return Pieces(facts=Finished(block, wanted, count, area, causes, outlines, glimpses, census, by_date))

    def _pixel_areas(self, window: Window) -> NDArray[np.float64] | float:
        return self.areas.weights(window) if self.areas else 1.0


def _causes(mask: Bytes, codes: Codes, inside: Flags | None) -> Counter[str]:
    found: Counter[str] = Counter()
    if inside is not None:
        found["outside_aoi"] = inside.size - int(np.count_nonzero(inside))
    left = int(np.count_nonzero(mask == NODATA)) if mask.max() == NODATA else 0
    for cause, added in ((Cause.MISSING, ON_EVERY_DATE), (Cause.FILL, ON_EVERY_DATE), *((cause, 0) for cause in Cause)):
        if left:
            flags = codes == MISSING_CODE + int(cause) + added
            left -= (count := int(np.count_nonzero(flags)))
            found[cause.name.lower()] += count if inside is None else int(np.count_nonzero(flags & inside))
            found[OUTSIDE_IMAGES] += count if added else 0
    return found
