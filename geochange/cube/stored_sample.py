"""What the sampled stored values say about a scene: its fill, whether it holds classes, and whether it fits float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.borders import Excerpt
from geochange.core.codes import holds_classes
from geochange.core.fill import Fill
from geochange.core.fill_evidence import FillEvidence
from geochange.core.validity import missing, rounding_origin
from geochange.cube.grids.placement import nearest
from geochange.cube.reader import ScenePatch, SceneReader
from geochange.errors import InputError
from geochange.grid import Window
from geochange.sources.raster import Stored
from geochange.sources.scene import Band

_STEP = 4  # output pixels between the values that are kept


@dataclass(frozen=True)
class StoredSample:
    """One window of the bands of one group, as `FillEvidence` takes them."""

    values: Stored
    excerpt: Excerpt


def stored_samples(reader: SceneReader, patch: ScenePatch, window: Window) -> list[StoredSample]:
    """One for each group."""
    samples, stored = [], patch.stored_bands()
    for positions in _positions(reader):
        group, _, held = stored[positions[0]]
        view = group.placement.at(window)
        there = view.source.clipped(held)
        bands = nearest(view, np.stack([stored[position][1][there.within(held)] for position in positions]), there)
        tagged = [
            missing(band, reader.scene.bands[position].nodata) for band, position in zip(bands, positions, strict=True)
        ]
        absent = np.zeros(window.shape, bool)
        for flags in (*tagged, view.outside()):
            if flags is not None:
                absent |= flags
        planes = [plane.astype(np.result_type(plane, np.float32)) for plane in (bands.min(0), bands.max(0))]
        for plane in planes if absent.any() else ():
            plane[absent] = np.nan
        if absent.all() or all(plane.min() == plane.max() for plane in planes):
            planes = [plane[:1, :1].copy() for plane in planes]  # an empty scene is sampled in many windows
        samples.append(StoredSample(bands[:, ::_STEP, ::_STEP][:, ~absent[::_STEP, ::_STEP]], Excerpt(window, *planes)))
    return samples


def _positions(reader: SceneReader) -> list[list[int]]:
    """The positions of the date's bands, by group."""
    groups = [reader.group_of[band.raster, band.index] for band in reader.scene.bands]
    return [[position for position, its in enumerate(groups) if its is group] for group in dict.fromkeys(groups)]


def with_true_fill(reader: SceneReader, windows: Sequence[list[StoredSample]], is_difference: bool) -> SceneReader:
    """The reader with the fill that the sample shows, in place of its candidates."""
    fills: dict[float, Fill] = {}
    for positions, samples in zip(_positions(reader), zip(*windows, strict=True), strict=True):
        bands, values = [reader.scene.bands[position] for position in positions], np.hstack([s.values for s in samples])
        if reader.scene.may_have_fill:
            excerpts, scaling = [sample.excerpt for sample in samples], (bands[0].scale, bands[0].offset)
            evidence = FillEvidence(values, excerpts, reader.fills, is_difference, reader.sar, scaling, bands[0].nodata)
            for fill in evidence.fills():
                # Where a date's files disagree, a value that is ground in one of them must be held by all.
                if fill.value not in fills or fills[fill.value].held == "in any band":
                    fills[fill.value] = fill
        for band, stored in zip(bands, values, strict=True):
            measured = stored[~np.isin(stored, list(fills))] if fills else stored
            _refuse_erasing(band, measured)
            _refuse_rounding(band, measured)
    is_resampled = len(reader.scene.bands) == 1 and reader.groups[0].placement.describe()
    classes = bool(is_resampled) and not reader.sar and holds_classes([samples[0].excerpt.low for samples in windows])
    return replace(reader, fills=tuple(fills.values()), holds_classes=classes)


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
