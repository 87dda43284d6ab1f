"""What each block of the second pass gives to the outputs, all made where the block is classified."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import CHANGED
from geochange.core.regions import BlockRegions, BlockVerdict, drop_small, label_block
from geochange.cube.grids.areas import PixelAreas
from geochange.cube.loader import Loader
from geochange.engine.classifying import Classifier
from geochange.engine.tasks import Pass, Result
from geochange.engine.thumbnail import Thumbnail
from geochange.grid import Window
from geochange.outputs.polygons import BlockOutlines, outline_block

if TYPE_CHECKING:
    from geochange.sources.arrays import ArrayInput


@dataclass(frozen=True)
class Block:
    """A window of the output, and which of its regions stay, if regions were joined."""

    window: Window
    verdict: BlockVerdict | None = None


@dataclass(frozen=True)
class Finished:
    window: Window
    layers: dict[str, NDArray[Any]]
    changed: int
    changed_area: float
    nodata_by_cause: Counter[str]
    outlines: BlockOutlines | None
    glimpses: dict[str, tuple[Window, NDArray[Any]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Finisher:
    """`wanted` names the outputs to make: mask, difference, probability, delta, polygons or thumbnail."""

    classifier: Classifier
    areas: PixelAreas | None
    wanted: frozenset[str] = frozenset()

    def over_blocks(
        self,
        name: str,
        work: Callable[[Block, Loader], Result],
        arrays: Mapping[str, ArrayInput],
        verdicts: Mapping[Window, BlockVerdict],
    ) -> Pass[Block, Result]:
        classifier, image = self.classifier, self.classifier.image
        windows = classifier.grid.window.split(*image.tiling.output_block)
        blocks = [Block(window, verdicts.get(window)) for window in windows]
        # With the codes at hand, only delta goes back to the dates.
        needed = arrays if "delta" in self.wanted or not image.cache else {}
        return Pass(name, work, blocks, image.reader, lambda block: classifier.reach(block.window), needed)

    def label(self, block: Block, loader: Loader) -> BlockRegions:
        mask = self.classifier.classify(block.window, loader).mask
        return label_block(mask, block.window, self._pixel_areas(block.window))

    def layer(self, block: Block, loader: Loader) -> NDArray[Any]:
        """The one layer that is wanted."""
        (layer,) = self.finish(block, loader).layers.values()
        return layer

    def finish(self, block: Block, loader: Loader) -> Finished:
        window, verdict = block.window, block.verdict
        needs = {"polygons": "probability", "thumbnail": "difference"}
        found = self.classifier.classify(window, loader, {needs.get(name, name) for name in self.wanted})
        mask = drop_small(found.mask, verdict) if verdict else found.mask
        layers: dict[str, NDArray[Any]] = {"mask": mask, **found.layers}

        outlines, glimpses = None, {}
        if verdict and "polygons" in self.wanted:
            outlines = outline_block(mask, layers["probability"], window, verdict, self._pixel_areas(window))
        if "thumbnail" in self.wanted:
            thumbnail, held = Thumbnail(self.classifier.frame), self.classifier.in_scene(window)
            glimpses = {name: thumbnail.of(layers[name], held) for name in ("mask", "difference")}
        changed = mask == CHANGED
        return Finished(
            window,
            {name: layer for name, layer in layers.items() if name in self.wanted},
            int(np.count_nonzero(changed)),
            self.areas.total(changed, window) if self.areas else 0.0,
            found.nodata_by_cause,
            outlines,
            glimpses,
        )

    def _pixel_areas(self, window: Window) -> NDArray[np.float64] | float:
        return self.areas.weights(window) if self.areas else 1.0
