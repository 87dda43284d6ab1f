"""A preview's bands and mask as pictures for a screen: (row, col, channel) bytes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from geochange.core.pixels import NODATA, UNCHANGED, Bytes, Flags, Floats
from geochange.outputs.styles import CHANGE, COLOURS, Legend
from geochange.results import Preview

_SPECTRUM = ("coastal", "blue", "green", "red", "nir", "swir1", "swir2")
_NATURAL = (("red", "green", "blue"), ("b4", "b3", "b2"))
_HATCH = (225, 228, 233)
_ENOUGH = 100_000  # pixels from which to measure a stretch


@dataclass(frozen=True)
class Pictures:
    """Both dates under one stretch, and what they show in words. A ready-made difference image has no `after`."""

    before: Bytes
    after: Bytes | None
    caption: str


def date_pictures(preview: Preview) -> Pictures:
    """Natural colour where the band names allow, false colour or grey otherwise; missing pixels in the mask's grey."""
    chosen = list(range(len(preview.before))) if preview.sar else shown_bands(preview.bands)
    dates = [date[chosen] for date in (preview.before, preview.after) if len(date)]
    if preview.sar:
        dates = [_backscatter(date, preview.sar) for date in dates]
    if len(dates) == 2:
        gain, offset = matching(_finite_sample(np.concatenate(dates), preview.mask == UNCHANGED))
        dates[1] = dates[1] * gain + offset
    low, span = stretch_of(np.concatenate([_finite_sample(date) for date in dates], axis=1))
    gamma = 1.0 if preview.sar else 0.75
    before, *after = (as_colour(np.clip((date - low) / span, 0, 1) ** gamma) for date in dates)
    return Pictures(before, after[0] if after else None, _caption([preview.bands[i] for i in chosen], preview.sar))


def mask_picture(mask: Bytes, legend: Legend = CHANGE, outside: Flags | None = None) -> Bytes:
    """A mask or a class map as a GIS draws it, but with unseen ground hatched, and the ground `outside` left clear."""
    palette = np.zeros((256, 4), np.uint8)
    palette[list(legend.colours)] = list(legend.colours.values())
    picture = palette[mask]
    diagonals = np.add.outer(np.arange(mask.shape[0]), np.arange(mask.shape[1]))
    stripe = max(mask.shape) // 200 + 1
    picture[(mask == NODATA) & (diagonals // stripe % 3 == 0), :3] = _HATCH
    if outside is not None:
        picture[outside] = 0
    return picture


def shown_bands(bands: tuple[str, ...]) -> list[int]:
    """The places of up to three bands, for red, green and blue in that order."""
    names = [band.lower() for band in bands]
    for natural in _NATURAL:
        if set(natural) <= set(names):
            return [names.index(name) for name in natural]
    if len(names) == 2:
        return [1, 0] if names[0] == "nir" else [0, 1]  # vegetation should look green
    known = [names.index(name) for name in reversed(_SPECTRUM) if name in names]
    if len(known) >= 3:
        return [known[0], known[len(known) // 2], known[-1]]
    # Three bands are usually a photograph; a satellite's longer stack usually starts with blue.
    return [2, 1, 0] if len(names) > 3 else list(range(len(names)))


def _caption(names: list[str], sar: str | None) -> str:
    if sar:
        return f"Radar backscatter on a logarithmic scale: {', '.join(names)}."
    if len(names) == 1:
        return f"In grey: {names[0]}."
    if tuple(name.lower() for name in names) == _NATURAL[0]:
        return "Natural colour."
    return f"{'Red, green and blue' if len(names) == 3 else 'Red and green'} show {', '.join(names)}."


def _backscatter(date: Floats, unit: str) -> Floats:
    """The mean of the polarisations on a logarithmic scale, which has less speckle than any one of them."""
    if unit != "db":
        positive = date[date > 0]
        date = np.log(np.maximum(date, positive.min() if positive.size else 1))
    return np.asarray(date.mean(axis=0, keepdims=True))


def _finite_sample(bands: Floats, where: Flags | bool = True) -> Floats:
    places = np.flatnonzero(np.isfinite(bands).all(axis=0) & where)
    return bands.reshape(len(bands), -1)[:, places[:: places.size // _ENOUGH + 1]]


def matching(unchanged: Floats) -> tuple[Floats | float, Floats | float]:
    """The gain and offset that give after the brightness of before, so that a swipe shows change and not haze.

    `unchanged` is (band, pixel), with the bands of before and then those of after.
    """
    if not unchanged.size:
        return 1.0, 0.0
    low, middle, high = np.percentile(unchanged, [10, 50, 90], axis=1).astype(np.float32)[..., None, None]
    (wanted, found), (target, origin) = np.split(high - low, 2), np.split(middle, 2)
    gain = np.divide(wanted, found, out=np.ones_like(found), where=(found > 0) & (wanted > 0))
    return gain, target - origin * gain


def stretch_of(sample: Floats) -> tuple[Floats, Floats]:
    """Each band's black point and range. Ranges are drawn towards the widest, since equal contrast looks garish."""
    if not sample.size:
        sample = np.zeros((len(sample), 1), np.float32)
    low, high = np.percentile(sample, [0.5, 99.5], axis=1).astype(np.float32)[..., None, None]
    span = np.where(high > low, high - low, np.float32(1))
    span = np.sqrt(span) * np.sqrt(np.minimum(span.max(), 2 * span))
    return low - 0.04 * span, 1.12 * span


def as_colour(levels: Floats) -> Bytes:
    if len(levels) < 3:
        levels = np.stack([levels[0], levels[-1], levels.min(axis=0)])
    picture: Bytes = np.moveaxis(np.nan_to_num(levels * 255 + 0.5), 0, -1).astype(np.uint8, order="C")
    picture[np.isnan(levels).any(axis=0)] = COLOURS[NODATA][:3]
    return picture
