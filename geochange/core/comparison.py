"""Compare two dates band for band: normalise the second, then measure the strength of what is left."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from geochange.core.calibration import calibrate, first_map
from geochange.core.classes import prominence
from geochange.core.difference import Footing
from geochange.core.filters import missing_as_nan
from geochange.core.ground import is_minority
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.points import Points
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import Recipe
from geochange.core.strength import Strength

_MOST_DOUBT = 2.2  # a class this prominent is believed whatever the ground beside it
_NO_GROUND = (
    "No unchanged ground was found, so the dates are compared as they stand, without normalising. "
    "A wider clip, with ground that did not change, gives a surer map."
)
_DOUBTFUL = (
    "Even the ground taken as unchanged differs a lot between the dates. "
    "If nearly all of the scene has changed, the map shows too little: use a wider clip."
)
_MINORITY = "Most of the scene seems to have changed. A wider clip, with more unchanged ground, gives a surer map."


@dataclass(frozen=True, eq=False)
class Comparison:
    """`radiometry` is None if the dates are compared as they stand."""

    radiometry: Radiometry | None
    strength: Strength
    footing: Footing = "firm"
    notes: tuple[str, ...] = ()

    def delta(self, pixels: Pixels) -> Floats:
        after = self.radiometry.applied(pixels.after) if self.radiometry else pixels.after
        return missing_as_nan(after - pixels.before, pixels.valid)

    def traits(self) -> dict[str, Any]:
        """The fields of a `Difference` that follow from the comparison."""
        facts = self.radiometry.facts() if self.radiometry else {}
        return {"noise_bands": self.strength.bands, "footing": self.footing, "facts": facts, "notes": self.notes}


def compare(
    points: Points,
    stable: Flags,
    radiometry: Radiometry,
    recipe: Recipe,
    *,
    doubt: float,
    by_cover: bool = False,
    noise: float = 0.0,
) -> Comparison:
    """Learn a comparison. From a `doubt` of 1, the stable ground has changed too, unless a class stands out from it.

    With `by_cover`, a difference that the colour of calm ground predicts, such as all grass drying, is not change.
    """

    def unnormalised() -> Strength:
        residual = Radiometry.none(points.bands_before).residual()
        return calibrate(points, stable, residual, recipe.direction, noise=noise)

    if not recipe.normalize:
        return Comparison(None, unnormalised())
    residual = radiometry.residual()
    trend = np.abs(residual.weights) if by_cover else None  # the sum of the dates, which treats them alike
    strength = calibrate(points, stable, residual, recipe.direction, trend=trend, noise=noise)
    if doubt < 1 and is_minority(stable):
        return Comparison(radiometry, strength, "narrow", (_MINORITY,))
    if doubt < 1:
        return Comparison(radiometry, strength)
    if prominence(first_map(strength, points)[1], strength.bands) < min(doubt, _MOST_DOUBT):
        return Comparison(None, unnormalised(), "none", (_NO_GROUND,))
    return Comparison(radiometry, strength, "narrow", (_DOUBTFUL,))
