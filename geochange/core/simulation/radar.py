"""Radar backscatter of the valley, before and during a flood."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from geochange.core.pixels import Bytes, Flags
from geochange.core.simulation.landscape import Cover, Landscape, Layer, as_pixels, make_landscape, texture

POLARISATIONS = ("VV", "VH")

_DECIBELS = {
    Cover.WATER: (-21.0, -27.0),
    Cover.FOREST: (-8.0, -14.0),
    Cover.SCRUB: (-10.0, -16.5),
    Cover.FIELD: (-11.0, -18.0),
    Cover.ROAD: (-14.0, -22.0),
    Cover.ROOF: (-1.0, -10.0),
}
_LOOKS = 4.4  # speckle as in a Sentinel-1 ground-range product


@dataclass(frozen=True)
class RadarPair:
    """Backscatter in power as (polarisation, row, col), and where open water is new."""

    before: Layer
    after: Layer
    truth: Flags


def flood_pair(pixels: int = 400, seed: int = 5) -> RadarPair:
    """The river over its banks. Roofs and roads stay above the water, and the rest of the ground is wetter."""
    rng = np.random.default_rng(seed)
    land = make_landscape(pixels, rng)
    above_river = land.from_river + 8 * land.height + 0.028 * texture(land.size, rng, 7)
    flooded = (above_river < 0.07) & ~np.isin(land.cover, (Cover.WATER, Cover.ROAD, Cover.ROOF))
    wetter = 0.6 + rng.normal(0, 0.3, land.parcel.max() + 1)[land.parcel] * (land.cover == Cover.FIELD)
    before = _backscatter(land, land.cover, rng)
    after = _backscatter(land, np.where(flooded, Cover.WATER, land.cover), rng, wetter)
    return RadarPair(before, after, as_pixels(flooded) >= 0.5)


def _backscatter(land: Landscape, cover: Bytes, rng: np.random.Generator, extra: Layer | float = 0.0) -> Layer:
    typical = np.array([_DECIBELS[kind] for kind in Cover]).T[:, cover]
    decibels = typical + (cover != Cover.WATER) * (5 * (land.vigour - 0.6) + extra)
    power = as_pixels(10 ** (decibels / 10) * land.lit_from(0.2, -1.0) ** 2)
    return np.asarray(power * rng.gamma(_LOOKS, 1 / _LOOKS, power.shape))
