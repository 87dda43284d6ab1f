"""The classes of a target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.backscatter import SPECKLE_REACH
from geochange.core.classing.breaks import Breaks
from geochange.core.classing.labeller import Labeller, MapClass
from geochange.core.difference import Difference
from geochange.core.pixels import Bytes, Flags, Pixels
from geochange.core.recipe import Recipe
from geochange.core.targets.flood import permanent_water

_FLOOD = MapClass(1, "flood", (40, 150, 235))
_PERMANENT_WATER = MapClass(2, "permanent_water", (20, 50, 110), is_change=False)
_VEGETATION_LOSS = MapClass(1, "vegetation_loss", (230, 140, 30))


@dataclass(frozen=True, eq=False, kw_only=True)
class Waters(Labeller):
    is_permanent: Callable[[Pixels], Flags]

    def labels(self, pixels: Pixels) -> Bytes:
        labels: Bytes = np.uint8(_FLOOD.value) + self.is_permanent(pixels).view(np.uint8)
        return labels


def learn(sample: Sequence[Pixels], recipe: Recipe, difference: Difference) -> Labeller:
    if recipe.target == "burn":
        return Breaks.severity(difference)
    if recipe.target == "flood":
        halo = SPECKLE_REACH if recipe.sar else 0
        return Waters((_FLOOD, _PERMANENT_WATER), halo, is_permanent=permanent_water(sample, recipe, difference))
    return Labeller((_VEGETATION_LOSS,))
