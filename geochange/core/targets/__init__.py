"""Difference images that are built from the physics of one kind of event. Each has a file, and a line here."""

from collections.abc import Sequence

from geochange.core.difference import Difference
from geochange.core.pixels import Pixels
from geochange.core.recipe import Recipe
from geochange.core.targets import burn, flood, vegetation
from geochange.errors import InputError

_OPTICAL = "blue", "green", "red", "nir", "swir1", "swir2"
_TARGETS = {"burn": burn, "flood": flood, "vegetation_loss": vegetation}


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    difference: Difference = _TARGETS[str(recipe.target)].learn(sample, recipe)
    return difference


def index_name(recipe: Recipe) -> str:
    """The first of an optical target's indices that the bands allow, or an empty name."""
    indices: dict[str, tuple[str, ...]] = _TARGETS[str(recipe.target)].INDICES
    is_ready_made = recipe.target == "vegetation_loss" and len(recipe.bands) == 1 and recipe.bands[0] not in _OPTICAL
    return next((name for name, bands in indices.items() if {*bands} <= {*recipe.bands}), "index" * is_ready_made)


def refuse_missing_bands(recipe: Recipe, label: str) -> None:
    if index_name(recipe):
        return
    choices = list(_TARGETS[str(recipe.target)].INDICES.values())
    needs = ", or ".join(" and ".join(bands) for bands in choices)
    example = ", ".join(f"{band}: NUMBER" for band in choices[0])
    radar = "" if recipe.target == "burn" else " For radar, give its unit with --sar."
    raise InputError(
        f"target: {recipe.target} needs the bands {needs}, and {label} has {', '.join(recipe.bands[:20])}.\n"
        f"If it has them under other names, say which is which, as in bands: {{{example}}}.{radar}"
    )
