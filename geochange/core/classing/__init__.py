"""The classes of a map. Each pixel gets a label from its own values, and the mask says where that label counts."""

from collections.abc import Sequence

from geochange.core.classing import breaks, events, kinds
from geochange.core.classing.labeller import Labeller, MapClass
from geochange.core.difference import Difference
from geochange.core.pixels import Pixels
from geochange.core.recipe import Recipe

__all__ = ["Labeller", "MapClass", "labeller_for"]


def labeller_for(
    sample: Sequence[Pixels], recipe: Recipe, difference: Difference, cuts: Sequence[float], names: Sequence[str]
) -> Labeller:
    """`cuts` and `names` are the user's own classes of delta, if there are any."""
    if cuts:
        return breaks.Breaks.named(difference, cuts, names)
    learn = events.learn if recipe.target else kinds.learn
    return learn(sample, recipe, difference)
