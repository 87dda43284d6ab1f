"""Finding that a host has removed Sentinel-2's offset, where bright land hides it from a look at one date."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from geochange.sources.raster import glimpse
from geochange.sources.scene import Band, Scene

_QUANTILES = 0.1, 0.5
_TOLERANCE = 0.025  # of reflectance; the offset is 0.1


def with_true_offset(scene: Scene, other: Scene) -> Scene:
    """`scene` without its listed offset, if that alone sets every band apart from its partner in `other`."""
    is_converted = all(band.offset < 0 and band.raster.path.lower().endswith((".tif", ".tiff")) for band in scene.bands)
    if not (scene.sensor == "Sentinel-2" and scene.level == other.level == 2 and is_converted):
        return scene
    if scene.is_offset_known or len(scene.bands) != len(other.bands) or len(scene.bands) < 2:
        return scene
    for band, partner in zip(scene.bands, other.bands, strict=True):
        if not np.abs(_levels(band) - band.offset - _levels(partner)).max() < _TOLERANCE:
            return scene
    note = f"{scene.label} lists an offset that the other date shows to be removed already, so it was not applied."
    return replace(scene, bands=tuple(replace(band, offset=0.0) for band in scene.bands), notes=(*scene.notes, note))


def _levels(band: Band) -> np.ndarray:
    stored = glimpse(band.raster, band.index)
    seen = stored[stored > 0]
    return np.quantile(seen, _QUANTILES) * band.scale + band.offset if seen.size else np.full(2, np.nan)
