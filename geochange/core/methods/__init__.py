"""The difference methods. To add one, write a file with a `learn` function and name it here."""

from collections.abc import Callable, Sequence

from geochange.core import targets
from geochange.core.difference import Difference
from geochange.core.methods import cva, fixed, given, index, mad, published, sar
from geochange.core.pixels import Pixels
from geochange.core.recipe import Recipe

Learner = Callable[[Sequence[Pixels], Recipe], Difference]

METHODS: dict[str, Learner] = {
    "cva": cva.learn,
    "index": index.learn,
    "mad": mad.learn,
    "given": given.learn,
}


def learner_for(recipe: Recipe) -> Learner:
    if recipe.delta is not None:
        return fixed.learn
    if recipe.target:
        return targets.learn
    if recipe.published and recipe.method in ("cva", "index"):
        return published.learn
    return sar.learn if recipe.sar else METHODS[recipe.method]
