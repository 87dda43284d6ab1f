"""What the sample of an optical pair shows before any magnitude is measured: water, cloud, and unchanged ground."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.ambiguity import all_ground_moved
from geochange.core.clouds import Clouds, may_hide_ground
from geochange.core.indices import position
from geochange.core.invariants import LEAST_WEIGHT, Invariants, find_invariants, prior_weights, texture_likeness
from geochange.core.linear import TINY, Doubles, average, below, quantiles, shares
from geochange.core.points import Points
from geochange.core.recipe import Recipe
from geochange.core.scorch import unburnt
from geochange.core.water import Water

_SOME_FLOOD = 0.05  # of the scene: more than a shore, or the darkest ash, can make
_BESIDE_CLEAR = 1.3  # the weight of land that only kept its texture, beside that of the unchanged points
_SAME_RANGE = 0.15  # bands whose ranges differ by less than this share were stretched, since no ground is so grey
_INDEX_NOISE = 0.03  # a fall of NDVI that means nothing
_FLAT = 0.2  # the power of the texture's likeness that weights a point's noise: only a flat sea counts for little


@dataclass(frozen=True, eq=False)
class Survey:
    """`points` are without any trend. `ground` weights those that are clear land, and so may tell the noise."""

    points: Points
    ground: Doubles
    invariants: Invariants
    likeness: float  # of the texture of unchanged ground
    seasonal: Doubles | None = None  # the land that seems to have moved with the season at most
    water: Water | None = None
    clouds: Clouds | None = None
    is_ambiguous: bool = False  # the pair cannot show which ground moved
    unburnt: Doubles | float = 1
    textured: Doubles | float = 1
    is_mostly_water: bool = False

    @property
    def unchanged(self) -> Doubles:
        return self.ground * self.textured * self.invariants.agreement


def survey(points: Points, recipe: Recipe) -> Survey:
    if recipe.bands and _is_stretched(points):
        recipe = replace(recipe, bands=())
    likeness = texture_likeness(points)
    water = Water.of(recipe.bands, points.values, likeness + LEAST_WEIGHT)
    was_wet, is_wet = np.array(water.wetness(points.patches[:, 0])) > 0 if water else np.zeros((2, likeness.size), bool)
    land = np.where(was_wet | is_wet, LEAST_WEIGHT, 1.0)
    spared = unburnt(points.means, recipe.bands, (likeness + LEAST_WEIGHT) * land)
    invariants = find_invariants(points, spared * prior_weights(points, likeness, land))
    points = invariants.radiometry.detrended_points(points)
    # Where water came or went, or covers most of the scene, the bands themselves say what moved.
    is_mostly_water = bool(land.mean() < 0.5)
    is_told = (was_wet != is_wet).mean() > _SOME_FLOOD or is_mostly_water
    is_ambiguous = not is_told and all_ground_moved(points, invariants.weights, recipe.bands)
    textured = (likeness + LEAST_WEIGHT**2) ** _FLAT
    ground, clear = land, land * textured * invariants.agreement
    clouds = Clouds.of(recipe.bands, points.values, clear) if recipe.find_clouds else None
    if clouds:
        ground = land * (~may_hide_ground(clouds.flags(points.patches[:, 0])) + LEAST_WEIGHT)
    seasonal: Doubles | None
    if water:  # the bands then tell fire, clearing and flood, and all other land moved with the season
        seasonal = ground * textured * spared * _has_kept_its_leaves(points, invariants, recipe.bands)
    else:  # a light burn keeps its texture too, so unchanged ground keeps a say
        kept_texture = _BESIDE_CLEAR * shares(ground * spared * likeness**6)
        seasonal = kept_texture + shares(clear) if points.bands_before > 1 else None
    usual_likeness = float(average(likeness, land * invariants.agreement))
    return Survey(
        points,
        ground,
        invariants,
        usual_likeness,
        seasonal,
        water,
        clouds,
        is_ambiguous,
        spared,
        textured,
        is_mostly_water,
    )


def _is_stretched(points: Points) -> bool:
    """Whether each band of both dates was stretched for display. Water, cloud and ash then lose their spectra."""
    dates = np.split(quantiles(points.patches[:, 0], (0.02, 0.98)), [points.bands_before], axis=1)
    return all(
        ends.size > 4 and np.ptp(ends, axis=1).max() < _SAME_RANGE * np.ptp(ends, axis=0).mean() for ends in dates
    )


def _has_kept_its_leaves(points: Points, invariants: Invariants, names: Sequence[str]) -> Doubles:
    """A weight near 0 where NDVI fell. With a short-wave band, `unburnt` tells more: grass that dries is not burnt."""
    nir, red = position(names, "nir"), position(names, "red")
    if nir is None or red is None or "swir2" in names:
        return np.ones(points.means.shape[1])
    dates = np.split(invariants.radiometry.normalised(points.near).mean(axis=1, dtype=np.float64), 2)
    before, after = (date[nir] / (np.abs(date[nir] + date[red]) + TINY) for date in dates)
    return below(2 * (before - after), _INDEX_NOISE, 4) + LEAST_WEIGHT
