"""The views of a series that show cloud or snow which no layer masks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from geochange.core.clouds import SNOW, Clouds, may_hide_ground
from geochange.core.monitoring.runs import RUN
from geochange.core.monitoring.seasons import Views, median
from geochange.core.pixels import Flags, Pixels

_BRIGHTER = 0.06  # in reflectance. Few views are this much bluer than their ground, and only those are examined.


def clouds_for(usual: Sequence[Pixels], names: Sequence[str]) -> Clouds | None:
    """`usual` has the usual look of the ground as both dates. None if the bands cannot reveal cloud."""
    if "nir" not in names:
        return None
    values = np.concatenate([window.values[:, window.valid] for window in usual], axis=1).astype(np.float64)
    nir = values[names.index("nir")]
    is_land = nir > np.quantile(nir, 0.9) / 3
    return Clouds.of(names, values, is_land + 1e-6)


def clear_views(clouds: Clouds, views: Views, split: int) -> Flags:
    """Each view is held against the darker half of the first `split`, which is clear even where most are cloudy.

    What stays white to the end, and is no snow, is a roof.
    """
    history, bluest = views.during(slice(split)), clouds.bands[0]
    darker = (history.seen & (history.values[bluest] <= median(history.values[bluest], history.seen))).astype("f4")
    ground = np.einsum("btp,tp->bp", history.values, darker) / darker.sum(axis=0).clip(1)
    times, pixels = np.nonzero(views.seen & (views.values[bluest] - ground[bluest] > _BRIGHTER * clouds.unit))
    if not times.size:
        return views.seen
    flags = np.zeros(views.seen.shape, np.uint8)
    flags[times, pixels] = clouds.flags(np.concatenate([ground[:, pixels], views.values[:, times, pixels]]))
    hidden = may_hide_ground(flags)
    stays = np.logical_and.accumulate(((hidden & (flags & SNOW == 0)) | ~views.seen)[::-1], axis=0)[::-1]
    is_roof = stays & ((stays & hidden).sum(axis=0) >= 2 * RUN)
    clear: Flags = views.seen & (is_roof | ~hidden)
    return clear
