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
from geochange.core.points import Points, band_groups
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import Recipe
from geochange.core.strength import Strength

_SOME_DOUBT = 0.85
_MOST_DOUBT = 4.0  # a class this prominent is believed whatever the ground beside it
_FAR_MOVE = 2.5
_SPECK = 0.005  # a share of the scene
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
    groups = band_groups(points.bands_before)

    def unnormalised() -> Strength:
        residual = Radiometry.none(points.bands_before).residual().then(groups)
        return calibrate(points, stable, residual, recipe.direction, noise=noise)

    if not recipe.normalize:
        return Comparison(None, unnormalised())
    residual = radiometry.residual().then(groups)
    trend = np.abs(residual.weights) if by_cover else None  # the sum of the dates, which treats them alike
    strength = calibrate(points, stable, residual, recipe.direction, trend=trend, noise=noise)
    if doubt >= 1 and not _change_stands_out(strength, points, stable, doubt):
        return Comparison(None, unnormalised(), "none", (_NO_GROUND,))
    if doubt >= _SOME_DOUBT:
        return Comparison(radiometry, strength, "narrow", (_DOUBTFUL,))
    if is_minority(stable):
        return Comparison(radiometry, strength, "narrow", (_MINORITY,))
    return Comparison(radiometry, strength)


def _change_stands_out(strength: Strength, points: Points, stable: Flags, doubt: float) -> bool:
    """The further the `stable` ground has moved, the more prominent a class must be to vouch for it."""
    odd, mixture = first_map(strength, points)
    gap = np.linalg.norm(points.after - points.before, axis=0)
    moved = gap[stable].mean() / (np.linalg.norm(points.before.std(axis=1)) + 1e-100)  # in the scene's deviations
    # What stands out of a burn may be an island that did not burn: a speck, or ground that moved less.
    if odd.mean() <= (_SPECK if moved > 1 else 0) or gap[odd].mean() < gap[stable].mean() * min(moved / _FAR_MOVE, 1):
        return False
    return bool(prominence(mixture, strength.bands) >= min(doubt * max(moved, 1), _MOST_DOUBT))
