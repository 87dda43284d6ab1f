"""The kind of a change, when no target says what to look for. Every rule is a ratio, so units do not matter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from geochange.core.backscatter import SPECKLE_REACH
from geochange.core.classing.labeller import Labeller, MapClass
from geochange.core.difference import Difference
from geochange.core.pixels import Bytes, Flags, Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.recipe import Recipe
from geochange.core.water import Water

BURN = MapClass(1, "burn", (200, 36, 36))
VEGETATION_LOSS = MapClass(2, "vegetation_loss", (242, 150, 32))
VEGETATION_GAIN = MapClass(3, "vegetation_gain", (38, 166, 91))
WATER_GAIN = MapClass(4, "water_gain", (24, 116, 230))
WATER_LOSS = MapClass(5, "water_loss", (128, 216, 224))
BRIGHTER = MapClass(6, "brighter", (250, 226, 84))
DARKER = MapClass(7, "darker", (112, 62, 158))
_ANY = MapClass(1, "changed", (230, 57, 43))

_LEAST_MOVE = 0.1  # of NDVI or NBR; a dNBR under this is unburnt (Key and Benson, 2006)
_VEGETATED = 0.25  # the NDVI that bare ground stays under
_DIMMED = 0.85  # fire leaves at most this share of the near infrared of green cover
_CHAR = -0.1  # the NBR that char lies under, and little soil does
_BARED = 1.4  # soil that was laid bare is this much brighter in green than its cover was, and char is not


@dataclass(frozen=True, eq=False, kw_only=True)
class Kinds(Labeller):
    """`bands` are the common names. Where `is_per_band`, the delta of `difference` normalises the later date."""

    difference: Difference
    bands: tuple[str, ...]
    is_per_band: bool
    water: Water | None

    def labels(self, pixels: Pixels) -> Bytes:
        """Each later rule overrules the earlier ones."""
        before = pixels.before
        if self.is_per_band:
            delta = self.difference.delta(pixels)
            is_brighter = delta.sum(axis=0) > 0
        else:
            is_brighter = pixels.after.mean(axis=0) > before.mean(axis=0)
        labels: Bytes = np.uint8(DARKER.value) - is_brighter.view(np.uint8)

        def dates(name: str) -> tuple[Floats, Floats]:
            earlier = before[band := self.bands.index(name)].astype(np.float32, copy=False)
            return earlier, earlier + delta[band] if self.is_per_band else pixels.after[band].astype(np.float32)

        def mark(kind: MapClass, flags: Flags) -> None:
            cv2.copyTo(np.full_like(labels, kind.value), flags.view(np.uint8), labels)

        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if VEGETATION_LOSS in self.classes:
                earlier, later = map(_index, dates("nir"), dates("red"))
                mark(VEGETATION_LOSS, (earlier > _VEGETATED) & (later < earlier - _LEAST_MOVE))
                mark(VEGETATION_GAIN, (later > _VEGETATED) & (later > earlier + _LEAST_MOVE))
            if BURN in self.classes:
                earlier, later = map(_index, nir := dates("nir"), swir := dates("swir2"))
                is_burnt = (later < earlier - _LEAST_MOVE) & (nir[1] < _DIMMED * nir[0])
                is_burnt |= (later < _CHAR) & (later < earlier - _LEAST_MOVE / 2)  # dry scrub has little to lose
                if "green" in self.bands:  # unlike char, asphalt and shadow are darker in the infrared than in green
                    earlier, later = dates("green")
                    is_burnt &= later < np.minimum(_BARED * earlier, swir[1])
                mark(BURN, is_burnt)
        if self.water:
            was_wet, is_wet = (wetness > 0 for wetness in self.water.wetness(pixels.values))
            if was_wet.any() or is_wet.any():
                mark(WATER_GAIN, is_wet & ~was_wet)
                mark(WATER_LOSS, was_wet & ~is_wet)
        return labels


def learn(sample: Sequence[Pixels], recipe: Recipe, difference: Difference) -> Labeller:
    if recipe.method == "given" or difference.exact_cut is not None:  # it has no sign
        return Labeller((_ANY,))
    is_paired = len(sample[0].before) == len(sample[0].after)
    bands, water = recipe.bands if is_paired and not recipe.sar else (), None
    if "green" in bands:
        values = draw_points(sample).values
        water = Water.of(bands, values, np.ones(values.shape[1]))
    told = [
        *[BURN] * ({"nir", "swir2"} <= set(bands)),
        *[VEGETATION_LOSS, VEGETATION_GAIN] * ({"nir", "red"} <= set(bands)),
        *[WATER_GAIN, WATER_LOSS] * (water is not None),
    ]
    return Kinds(
        (*told, BRIGHTER, DARKER),
        SPECKLE_REACH if recipe.sar else 0,
        difference=difference,
        bands=bands,
        is_per_band=is_paired and recipe.method != "index",
        water=water,
    )


def _index(first: Floats, second: Floats) -> Floats:
    index = first - second
    index /= first + second
    return index
