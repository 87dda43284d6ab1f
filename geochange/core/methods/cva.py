"""Change-vector analysis: how far a pixel moved in all its bands together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.ambiguity import refuse_if
from geochange.core.calibration import Calibration
from geochange.core.clouds import Clouds
from geochange.core.difference import Difference, Prepared
from geochange.core.filters import missing_as_nan
from geochange.core.invariants import least_noise, lost_pattern
from geochange.core.linear import TINY, Doubles, average
from geochange.core.magnitude import COLOUR_UNITS, ONE_BAND_UNITS, Magnitude, fit_magnitude
from geochange.core.optical import TEXTURED_HALO, optical_image
from geochange.core.pixels import Bytes, Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import SIGNS, Recipe
from geochange.core.survey import Survey, survey
from geochange.core.texture import Texture
from geochange.core.water import Water

# How far unchanged ground moves, as shares of its brightness:
_REPEATABLE = 0.05  # in each band, with light and moisture
_MOST_SEASON = 0.25  # along its mean move, which some ground makes twice and some not at all
_FINE_LEVEL = 0.05  # of a band's deviation: a coarser step between whole numbers is no mere rounding


@dataclass(frozen=True, eq=False)
class ChangeVector(Difference):
    """What was learnt of an optical pair. `water` and `clouds` are None where the bands cannot reveal them."""

    radiometry: Radiometry
    magnitude: Magnitude
    texture: Texture | None
    likeness: float
    water: Water | None
    clouds: Clouds | None

    @property
    def takes_integers(self) -> bool:
        return not self.radiometry.trend

    def planes(self, pixels: Pixels) -> Floats:
        values = self.radiometry.detrended(pixels).values
        planes = self.magnitude.planes(values, self.texture.grey if self.texture else None, spare=bool(self.clouds))
        if self.water:
            self.water.weigh(planes[0], pixels.values)
        if self.clouds:
            planes[-1] = self.clouds.flags(values)
        return missing_as_nan(planes, pixels.valid)

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        return optical_image(planes, bool(self.clouds), self.texture, self.likeness)

    def delta(self, pixels: Pixels) -> Floats:
        return missing_as_nan(self.radiometry.delta(pixels), pixels.valid)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    points = draw_points(sample)
    # A fitted offset would match the dates too, but not restore the colours that tell fire and the season.
    product = Calibration.of_one_date(points, recipe.bands) if recipe.normalize and "nir" in recipe.bands else None
    found = survey(product.of_points(points) if product else points, recipe)
    method = compare(found, recipe, by_cover=recipe.normalize)
    if not product:
        return method
    return Prepared.by(product.of_pixels, method, facts=product.then(method.radiometry).facts(), notes=product.notes)


def compare(found: Survey, recipe: Recipe, *, by_cover: bool, floor: Doubles | float = 0) -> ChangeVector:
    """`floor` is a further covariance that the noise is taken to have at least."""
    refuse_if(found.is_ambiguous, recipe)
    radiometry = found.invariants.radiometry if recipe.normalize else Radiometry.none(found.points.bands_before)
    magnitude = fit_magnitude(
        found.points,
        radiometry.residual(),
        noise_floor(found) + floor,
        found.ground,
        found.invariants.agreement,
        by_cover=by_cover,
        seasonal=found.seasonal if recipe.normalize else None,
        unburnt=found.unburnt,
        textured=found.textured,
        sign=SIGNS[recipe.direction],
    )
    texture = Texture.fitted(found.points, found.invariants.radiometry.gain, found.likeness, found.unchanged)
    facts = radiometry.facts() if recipe.normalize else {}
    return ChangeVector(
        radiometry,
        magnitude,
        texture,
        found.likeness * (1 - 0.5 / found.points.bands_before**2),  # one band's noise leans more on its surroundings
        found.water,
        found.clouds,
        halo=TEXTURED_HALO,
        scale=COLOUR_UNITS if found.points.bands_before > 1 else ONE_BAND_UNITS,
        facts=facts,
        needs_more_sample=found.is_mostly_water,
    )


def noise_floor(found: Survey) -> Doubles:
    """How unchanged ground moves in a wide scene, even if the part of it in this file happens to be calmer."""
    values, unchanged = found.points.values, found.unchanged
    before, after = np.split(average(values, unchanged), 2)
    level = np.sqrt(np.abs(before * after * found.invariants.radiometry.gain))
    season = after - before
    season /= np.hypot(1, np.linalg.norm(season) / (_MOST_SEASON * np.linalg.norm(level) + TINY))
    weather = np.outer(season, season) + np.diag(np.square(_REPEATABLE * level))
    # One band may be a height or a temperature, whose level says nothing of its noise.
    floor: Doubles = weather * lost_pattern(values, unchanged) * (level.size > 1)
    earlier = values[: level.size]
    # Saving a picture again moves its whole numbers by a level. In one band, such as heights, that may be change.
    rounding = np.minimum(1, _FINE_LEVEL * earlier.std(axis=1)) * (earlier == earlier.round()).all() * (level.size > 1)
    floor += np.diag(np.square(rounding))
    return floor + least_noise(earlier, unchanged)
