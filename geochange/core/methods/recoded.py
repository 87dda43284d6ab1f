"""Post-classification comparison: two class maps differ wherever their codes do, however near the numbers are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.codes import are_class_maps
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.pixels import Floats, Pixels
from geochange.core.recipe import Recipe

_NOTE = "Both dates are class maps, so every change of code is mapped. To compare them as numbers, give decision.delta."


@dataclass(frozen=True, eq=False)
class CodeChange(Difference):
    """The image is 1 where the codes differ, and 0 elsewhere."""

    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan((pixels.after != pixels.before).astype(np.float32), pixels.valid)

    def delta(self, pixels: Pixels) -> Floats:
        return missing_as_nan(pixels.after - pixels.before, pixels.valid)


def applies(sample: Sequence[Pixels], recipe: Recipe) -> bool:
    """Any setting that speaks of the size or the sign of a change takes the values for measurements."""
    measures = recipe.sar or recipe.target or recipe.published or recipe.given_threshold is not None
    is_plain = recipe.method == "cva" and recipe.direction == "both" and not measures
    return is_plain and len(sample[0].values) == 2 and are_class_maps(sample)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    return CodeChange(exact_cut=0.5, notes=(_NOTE,))
