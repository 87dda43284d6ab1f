"""The detector: `learn` a difference image from a sample, then `decide` from the whole image's histogram."""

from collections.abc import Sequence

from geochange.core.decision import Decision, decide
from geochange.core.difference import Difference
from geochange.core.methods import learner_for, recoded
from geochange.core.mosaic import Mosaic
from geochange.core.pixels import Pixels
from geochange.core.recipe import Recipe
from geochange.core.tiles import find_tiles

__all__ = ["Decision", "Difference", "Recipe", "decide", "learn"]


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    """How to turn any window of the pair into its difference image. The sample is left as it was."""
    if recoded.applies(sample, recipe):
        return recoded.learn(sample, recipe)
    learner = learner_for(recipe)
    # In radar, a tile's own gain cannot be told from a flood. A target and a fixed cut take values as they stand.
    levellable = recipe.normalize and not (recipe.delta or recipe.target or recipe.sar)
    if levellable and len(sample[0].before) == len(sample[0].after) and (tiles := find_tiles(sample)):
        return Mosaic.around(learner([tiles.levelled(window) for window in sample], recipe), tiles)
    return learner(sample, recipe)
