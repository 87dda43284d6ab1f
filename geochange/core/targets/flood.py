"""Flood: ground that is water on the later date, and was not on the earlier one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from geochange.core.difference import Difference
from geochange.core.pixels import Flags, Pixels
from geochange.core.recipe import Recipe
from geochange.core.targets.flood_optical import OpticalFloodEvent
from geochange.core.targets.flood_radar import RadarFloodEvent

INDICES = {"MNDWI": ("green", "swir1"), "NDWI": ("green", "nir")}


def learn(sample: Sequence[Pixels], recipe: Recipe) -> OpticalFloodEvent | RadarFloodEvent:
    return (RadarFloodEvent if recipe.sar else OpticalFloodEvent).learn(sample, recipe)


def permanent_water(sample: Sequence[Pixels], recipe: Recipe, difference: Difference) -> Callable[[Pixels], Flags]:
    """The event's test of which pixels are water on both dates. A fixed cut or a series has no event to ask."""
    if isinstance(difference, OpticalFloodEvent | RadarFloodEvent):
        return difference.is_permanent
    return learn(sample, replace(recipe, find_clouds=False)).is_permanent
