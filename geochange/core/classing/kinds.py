"""The kind of a change, when no target says what to look for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.classing.labeller import SPECKLE_REACH, Labeller, MapClass
from geochange.core.difference import Difference
from geochange.core.pixels import Bytes, Pixels
from geochange.core.recipe import Recipe

BRIGHTER = MapClass(6, "brighter", (250, 226, 84))
DARKER = MapClass(7, "darker", (112, 62, 158))
_ANY = MapClass(1, "changed", (230, 57, 43))


@dataclass(frozen=True, eq=False, kw_only=True)
class Kinds(Labeller):
    difference: Difference

    def labels(self, pixels: Pixels) -> Bytes:
        labels: Bytes = np.uint8(DARKER.value) - (self.difference.delta(pixels).sum(axis=0) > 0).view(np.uint8)
        return labels


def learn(sample: Sequence[Pixels], recipe: Recipe, difference: Difference) -> Labeller:
    if recipe.method in ("given", "mad"):  # these have no sign
        return Labeller((_ANY,))
    return Kinds((BRIGHTER, DARKER), SPECKLE_REACH if recipe.sar else 0, difference=difference)
