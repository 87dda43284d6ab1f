"""What the sample's stored values say about a date: which are fill, and whether `float32` can hold the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.fill import FillEvidence
from geochange.core.validity import missing, rounding_origin
from geochange.cube.reader import ScenePatch, SceneReader
from geochange.errors import InputError
from geochange.grid import Window
from geochange.sources.raster import Stored
from geochange.sources.scene import Band

_STEP = 4  # output pixels between the values that are kept
_RIM_DEPTH = 128


@dataclass(frozen=True)
class StoredSample:
    """One window of the bands of one layer, as `FillEvidence` takes them."""

    values: Stored
    rims: list[Stored]


def stored_samples(date: SceneReader, patch: ScenePatch, is_on_rim: bool) -> list[StoredSample]:
    """One for each layer."""
    samples, stored = [], patch.stored_bands()
    for group in _groups(date):
        layer, _, held = stored[group[0]]
        bands, step = [stored[position][1] for position in group], _STEP * math.ceil(layer.placement.ratio)
        values = np.stack([band[::step, ::step].ravel() for band in bands])
        tagged = (missing(band, date.date.bands[position].nodata) for band, position in zip(values, group, strict=True))
        absent = np.any([np.zeros(values.shape[1], bool), *(flags for flags in tagged if flags is not None)], axis=0)
        rims = _rims(bands, held, layer.source(date.grid.window), step) if is_on_rim and held.size else []
        samples.append(StoredSample(values[:, ~absent], rims))
    return samples


def _groups(date: SceneReader) -> list[list[int]]:
    """The positions of the date's bands, by layer."""
    layers = [date.layers[band.raster, band.index] for band in date.date.bands]
    return [[position for position, its in enumerate(layers) if its is layer] for layer in dict.fromkeys(layers)]


def _rims(bands: list[Stored], held: Window, scene: Window, step: int) -> list[Stored]:
    """The sides of `held` that are sides of the scene, each turned so that its lines run inwards."""
    sides = [(band.T, band, band[::-1].T, band[:, ::-1]) for band in bands]
    return [
        np.stack([turned[side][::step, :_RIM_DEPTH] for turned in sides])
        for side in range(4)
        if held[side] == scene[side]
    ]


def with_true_fill(date: SceneReader, windows: Sequence[list[StoredSample]], is_difference: bool) -> SceneReader:
    """The reader without the candidates for fill that turn out to be measurements."""
    layers = [
        FillEvidence(np.hstack([s.values for s in samples]), [rim for s in samples for rim in s.rims], date.fills)
        for samples in zip(*windows, strict=True)
    ]
    fills = [value for value in date.fills if any(e.is_fill(value, is_difference=is_difference) for e in layers)]
    for group, evidence in zip(_groups(date), layers, strict=True):
        for position, stored in zip(group, evidence.stored, strict=True):
            measured = stored[~np.isin(stored, fills)] if fills else stored
            _refuse_erasing(date.date.bands[position], measured)
            _refuse_rounding(date.date.bands[position], measured)
    return replace(date, fills=tuple(fills))


def _refuse_erasing(band: Band, stored: Stored) -> None:
    if not stored.size or (band.scale == 1 and not band.offset):
        return
    low, high = float(stored.min()), float(stored.max())
    ends = low * band.scale + band.offset, high * band.scale + band.offset
    largest, limits = max(map(abs, ends)), np.finfo(np.float32)
    is_flattened = low < high and (ends[0] == ends[1] or largest < float(limits.tiny))
    if largest > float(limits.max) or is_flattened:
        raise InputError(
            f"{band.raster.label}: a scale of {band.scale:g} and an offset of {band.offset:g} erase the values of "
            f"band {band.index + 1}. Check scale and offset for this date."
        )


def _refuse_rounding(band: Band, stored: Stored) -> None:
    if (origin := rounding_origin(stored, band.scale, band.offset)) is not None:
        raise InputError(
            f"{band.raster.label}: the values of band {band.index + 1} lie so close to {origin:.15g} that float32 "
            f"would round away their differences.\nBring them near zero with offset: {band.offset - origin:.15g} "
            "under each date (--set before.offset=..., --set after.offset=..., or --set image.offset=...)."
        )
