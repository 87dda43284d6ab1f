"""Surface reflectance of the valley, before and after a fire or a clearing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from geochange.core.pixels import Flags
from geochange.core.simulation.landscape import Cover, Landscape, Layer, as_pixels, make_landscape, oval, texture

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")

_SPECTRA = {
    "water": (0.040, 0.062, 0.045, 0.025, 0.012, 0.008),
    "canopy": (0.018, 0.042, 0.022, 0.310, 0.125, 0.050),
    "crop": (0.030, 0.078, 0.040, 0.460, 0.200, 0.090),
    "dry grass": (0.060, 0.095, 0.105, 0.260, 0.280, 0.170),
    "dark soil": (0.060, 0.080, 0.105, 0.170, 0.250, 0.200),
    "pale soil": (0.115, 0.160, 0.205, 0.300, 0.390, 0.310),
    "tile": (0.075, 0.090, 0.135, 0.190, 0.230, 0.210),
    "concrete": (0.170, 0.190, 0.200, 0.240, 0.270, 0.250),
    "char": (0.030, 0.044, 0.050, 0.085, 0.170, 0.185),
    "cloud": (0.520, 0.510, 0.510, 0.550, 0.440, 0.340),
}
_HAZE = np.array([0.012, 0.008, 0.005, 0.003, 0.001, 0.0])[:, None, None]


@dataclass(frozen=True)
class OpticalPair:
    """Reflectance as (band, row, col), where it truly changed, and what hides the later date."""

    before: Layer
    after: Layer
    truth: Flags
    cloud: Flags
    shadow: Flags


def burn_pair(pixels: int = 400, seed: int = 3, cloud_at: tuple[float, float] = (0.84, 0.31)) -> OpticalPair:
    """A fire in the hills, of uneven severity and with unburnt islands. A small cloud covers part of its edge."""
    rng = np.random.default_rng(seed)
    land = make_landscape(pixels, rng)
    heat = 1 - oval(land.size, (0.6, 0.28), (0.27, 0.15), -0.2) + 0.24 * texture(land.size, rng, 8, roughness=0.62)
    burnt = (heat > 0) & np.isin(land.cover, (Cover.FOREST, Cover.SCRUB))
    severity = burnt * np.clip(0.62 + 0.5 * heat + 0.1 * texture(land.size, rng, 24, roughness=0.8), 0.4, 0.97)
    after = _mix(_reflectance(_weeks_later(land, rng)), _spectrum("char"), severity)
    return _observed(land, after, burnt, cloud_at, rng)


def clearing_pair(pixels: int = 200, seed: int = 8) -> OpticalPair:
    """Blocks of forest felled to bare soil, and a small cloud elsewhere."""
    rng = np.random.default_rng(seed)
    land = make_landscape(pixels, rng)
    concession = np.unique(land.parcel[oval(land.size, (0.62, 0.25), (0.2, 0.1)) < 1])
    felled = np.isin(land.parcel, concession[rng.random(concession.size) < 0.65]) & (land.cover == Cover.FOREST)
    later = _weeks_later(land, rng)
    later = replace(later, cover=np.where(felled, Cover.FIELD, land.cover), vigour=later.vigour * (1 - 0.8 * felled))
    return _observed(land, _reflectance(later), felled, (0.2, 0.2), rng)


def _spectrum(name: str) -> Layer:
    return np.array(_SPECTRA[name])[:, None, None]


def _mix(first: Layer, second: Layer, share: Layer) -> Layer:
    return np.asarray(first + (second - first) * share)


def _reflectance(land: Landscape) -> Layer:
    soil = _mix(_spectrum("dark soil"), _spectrum("pale soil"), land.tone)
    covers = {
        Cover.WATER: _spectrum("water"),
        Cover.FOREST: _spectrum("canopy") * (0.3 + 1.1 * land.vigour),
        Cover.SCRUB: _mix(_spectrum("dry grass"), _spectrum("canopy"), land.vigour**1.5),
        Cover.FIELD: _mix(soil, _spectrum("crop"), land.vigour),
        Cover.ROAD: _spectrum("concrete") * 0.75,
        Cover.ROOF: _mix(_spectrum("tile"), _spectrum("concrete") * 0.9, land.tone**2),
    }
    return np.select([land.cover == cover for cover in covers], list(covers.values()))


def _weeks_later(land: Landscape, rng: np.random.Generator) -> Landscape:
    """The same ground, with each crop a little further on: differences that are not the event."""
    growth = rng.normal(0, 0.025, land.parcel.max() + 1)[land.parcel] * (land.cover == Cover.FIELD)
    return replace(land, vigour=np.clip(land.vigour + growth + 0.02 * texture(land.size, rng, 20, roughness=0.9), 0, 1))


def _observed(
    land: Landscape, after: Layer, changed: Flags, cloud_at: tuple[float, float], rng: np.random.Generator
) -> OpticalPair:
    """Both dates through a sensor. The later has a lower sun, more haze and a cloud."""
    puff = 1 - oval(land.size, cloud_at, (0.055, 0.04)) + 0.2 * texture(land.size, rng, 22)
    cloud = cv2.GaussianBlur(np.clip(1.6 * puff, 0, 1) ** 2, (0, 0), 1.5)
    shadow = np.roll(cloud, (-land.size // 32, -land.size // 45), axis=(0, 1))
    after = 0.93 * after * land.lit_from(0.85, 0.6) * (1 - 0.65 * shadow) + _HAZE
    dates = _reflectance(land) * land.lit_from(0.8, 0.6), _mix(after, _spectrum("cloud"), cloud)
    first, second = (as_pixels(date) for date in dates)
    first, second = (np.maximum(date + rng.normal(0, 0.0015 + 0.01 * date), 0.001) for date in (first, second))
    return OpticalPair(first, second, as_pixels(changed) >= 0.5, as_pixels(cloud) > 0.02, as_pixels(shadow) > 0.05)
