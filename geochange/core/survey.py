"""What the sample of an optical pair shows before any magnitude is measured: water, cloud, and unchanged ground."""

from dataclasses import dataclass

import numpy as np

from geochange.core.ambiguity import all_ground_moved
from geochange.core.clouds import Clouds, may_hide_ground
from geochange.core.invariants import LEAST_WEIGHT, Invariants, find_invariants, prior_weights, texture_likeness
from geochange.core.linear import Doubles
from geochange.core.points import Points
from geochange.core.recipe import Recipe
from geochange.core.water import Water

_FLAT = 0.2  # the power of the texture's likeness that weights a point's noise: only a flat sea counts for little


@dataclass(frozen=True, eq=False)
class Survey:
    """`points` are without any trend. `ground` weights those that are clear land, and so may tell the noise."""

    points: Points
    ground: Doubles
    invariants: Invariants
    water: Water | None = None
    clouds: Clouds | None = None
    is_ambiguous: bool = False  # the pair cannot show which ground moved

    @property
    def unchanged(self) -> Doubles:
        return self.ground * self.invariants.agreement


def survey(points: Points, recipe: Recipe) -> Survey:
    likeness = texture_likeness(points)
    water = Water.of(recipe.bands, points.values, likeness + LEAST_WEIGHT)
    is_dry = np.maximum(*water.wetness(points.patches[:, 0])) <= 0 if water else np.ones(likeness.size, bool)
    land = is_dry.astype(np.float64) + LEAST_WEIGHT
    invariants = find_invariants(points, prior_weights(points, likeness, land, recipe.bands))
    points = invariants.radiometry.detrended_points(points)
    # Where most is water on some date, the bands themselves say what moved.
    is_ambiguous = bool(2 * is_dry.mean() > 1) and all_ground_moved(points, invariants.weights, recipe.bands)
    ground = (likeness + LEAST_WEIGHT**2) ** _FLAT * land
    clear = ground * invariants.agreement
    clouds = Clouds.of(recipe.bands, points.values, clear) if recipe.find_clouds else None
    if clouds:
        ground *= ~may_hide_ground(clouds.flags(points.patches[:, 0])) + LEAST_WEIGHT
    return Survey(points, ground, invariants, water, clouds, is_ambiguous)
