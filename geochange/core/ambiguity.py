"""The refusal of a pair in which two images cannot show which ground moved."""

import math
from collections.abc import Sequence

import numpy as np

from geochange.core.colour import haze_free, spectral_angle
from geochange.core.invariants import lost_pattern
from geochange.core.linear import TINY, Doubles, moments
from geochange.core.points import Points
from geochange.core.recipe import Recipe
from geochange.errors import InputError

_MOST_MOVE = 0.16  # more than smoke, or a whole landscape drying, was seen to reach
_CONTRAST = 0.3  # what a change of contrast by a factor of e counts, beside a spectral angle
_BRIGHTNESS = 0.13  # what any change of brightness counts at most, since two sensors differ in that most of all


def all_ground_moved(points: Points, unchanged: Doubles, names: Sequence[str]) -> bool:
    """Whether even the best ground lost its pattern, and changed its colour, contrast or brightness with it.

    Another sensor or calibration changes those too, but keeps the pattern.
    """
    mean, covariance = moments(points.means, unchanged)
    brightness, contrast = (_log_ratio(size, names) for size in (np.abs(mean), np.sqrt(np.diag(covariance))))
    # A gain moves contrast as much as brightness, and an offset moves it less. Only the ground can move it more.
    moves = (
        spectral_angle(np.abs(mean)[:, None], names)[0],  # an index that crosses 0 has not turned about
        _CONTRAST * max(contrast - brightness, 0),
        _BRIGHTNESS * min(brightness, 1),
    )
    return lost_pattern(points.values, unchanged) * math.hypot(*moves) > _MOST_MOVE


def _log_ratio(sizes: Doubles, names: Sequence[str]) -> float:
    before, after = (np.linalg.norm(date) + TINY for date in haze_free(sizes, names))
    return abs(math.log(after / before))


def refuse_if(is_ambiguous: bool, recipe: Recipe) -> None:
    """An analyst who set the normalisation or the decision has already settled it."""
    if is_ambiguous and recipe.normalize and recipe.no_change_test and recipe.given_threshold is None:
        raise InputError(
            "No ground looks unchanged, so the two images cannot show whether it all changed or the sensor did.\n"
            "Give wider files and choose this area with aoi, or say what to map with a target or with examples.\n"
            "If the dates are calibrated alike, normalize: none compares them as they stand."
        )
