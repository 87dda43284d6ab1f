"""Views as pictures: the dates in a choice of bands, under one stretch for the whole scene, and the mask."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from geochange.core.detector import Difference
from geochange.core.pixels import CHANGED, NODATA, Bytes, Floats
from geochange.engine.sampling import Sample, evenly
from geochange.report.pictures import as_colour, matching, shown_bands, stretch_of
from geochange.workflow.plan import Plan

_MIXES = {
    "Natural colour": ("red", "green", "blue"),
    "Colour infrared": ("nir", "red", "green"),
    "Short-wave infrared": ("swir2", "nir", "red"),
    "Land and water": ("swir1", "nir", "green"),
}
# Change is a light line beside a dark one, which shows on any ground and to any kind of colour vision.
_CLEAR, _FILL, _EDGE, _RIM, _UNSEEN, _HATCH, _SOLID = range(7)
_PALETTE = np.array(
    [
        (0, 0, 0, 0),
        (255, 176, 0, 52),
        (255, 208, 64, 255),
        (0, 0, 0, 170),
        (90, 96, 106, 130),
        (225, 228, 233, 150),
        (255, 176, 0, 72),
    ],
    np.uint8,
).view(np.uint32)
_WINDOWS, _STRIDE = 36, 7
_LOSSLESS_PIXELS = 300_000  # a larger view is not magnified, so it may travel as a JPEG


class Painter:
    """`mixes` names each choice of up to three bands, the best first."""

    def __init__(self, plan: Plan, sample: Sample, automatic: Difference | None) -> None:
        self._sar, self.mixes, recipe = plan.job.sar, _mixes(plan), plan.recipe
        windows = evenly(sample.windows, _WINDOWS)
        grounds = [automatic.ground(one) if automatic else one for one in windows]
        values = np.concatenate([one.values[:, one.valid][:, ::_STRIDE] for one in grounds], axis=1)
        self._least = float(np.quantile(values[values > 0], 0.001)) if (values > 0).any() else 1.0
        self._samples = [date for date in np.split(self._scaled(values), [windows[0].bands_before]) if len(date)]
        self._is_alike = len({len(date) for date in self._samples}) == 1
        self._calm = np.zeros(values.shape[1], bool)
        if automatic and recipe.normalize and not (recipe.target or recipe.sar or plan.job.scenes):
            images = [automatic.of(replace(one, values=one.values.copy()))[one.valid][::_STRIDE] for one in windows]
            known = np.nan_to_num(np.concatenate(images), nan=float(np.finfo(np.float32).max))
            self._calm = known <= np.median(known)

    def date(self, values: Floats, date: int, mix: int) -> Bytes:
        """`values` are (band, row, col) of that date."""
        wanted = list(self.mixes.values())[mix]
        bands = [[min(band, len(sample) - 1) for band in wanted] for sample in self._samples]
        samples = [sample[own] for sample, own in zip(self._samples, bands, strict=True)]
        shown = self._scaled(values[bands[date]])
        if self._is_alike and len(samples) == 2:
            gain, offset = matching(np.concatenate(samples)[:, self._calm])
            samples[1] = (samples[1][..., None] * gain + offset)[..., 0]
            shown = shown * gain + offset if date else shown
        low, span = stretch_of(np.concatenate(samples, axis=1) if self._is_alike else samples[date])
        with np.errstate(over="ignore"):
            levels = np.clip((shown - low) / span, 0, 1)
        return as_colour(levels if self._sar else np.sqrt(levels * np.sqrt(levels)))

    def _scaled(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, np.float32(self._least))) if self._sar in ("power", "amplitude") else values


def _mixes(plan: Plan) -> dict[str, list[int]]:
    names = list(plan.recipe.bands)
    mixes = {title: [*map(names.index, bands)] for title, bands in _MIXES.items() if {*bands} <= {*names}}
    guesses = [shown_bands(tuple(names))] * (not mixes and len(names) > 1)
    guesses += [bands for bands in ([3, 2, 1], [5, 3, 2]) if not mixes and max(bands) < len(names)]
    singles = {name: [band] for band, name in enumerate(names)}
    mixes |= {", ".join(names[band] for band in bands): bands for bands in guesses}
    best = {"burn": "Short-wave infrared", "flood": "Land and water"}.get(str(plan.job.target), "")
    return ({best: mixes[best]} if best in mixes else {}) | (singles | mixes if plan.job.sar else mixes | singles)


def mask_picture(mask: Bytes, scale: int) -> Bytes:
    """`scale` times as large. Magnified, change is barely tinted inside its outline, so that the ground shows."""
    mask = mask.repeat(scale, axis=0).repeat(scale, axis=1)
    changed, cross = (mask == CHANGED).view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    kinds = np.asarray(cv2.dilate(changed, cross), np.uint8) * np.uint8(_RIM if scale > 1 else _CLEAR)
    np.copyto(kinds, _EDGE, where=changed.view(bool))
    np.copyto(kinds, _FILL if scale > 1 else _SOLID, where=cv2.erode(changed, cross).view(bool))
    if (unseen := mask == NODATA).any():
        diagonals = np.add.outer(*(np.arange(length).astype(np.uint8) for length in mask.shape))
        np.copyto(kinds, np.where(diagonals % 8 < 2, np.uint8(_HATCH), np.uint8(_UNSEEN)), where=unseen)
    return np.asarray(_PALETTE[kinds]).view(np.uint8)


def encoded(picture: Bytes) -> tuple[bytes, str]:
    """With its media type."""
    has_alpha = picture.shape[2] == 4
    stored = cv2.cvtColor(picture, cv2.COLOR_RGBA2BGRA if has_alpha else cv2.COLOR_RGB2BGR)
    if has_alpha or picture[..., 0].size <= _LOSSLESS_PIXELS:
        return cv2.imencode(".png", stored)[1].tobytes(), "image/png"
    options = [cv2.IMWRITE_JPEG_QUALITY, 92, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", stored, options)[1].tobytes(), "image/jpeg"
