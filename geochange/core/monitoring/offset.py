"""The offset that Sentinel-2 has stored since 25 January 2022. Raw files from both sides of that day differ by it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from geochange.core.monitoring.runs import RUN
from geochange.core.monitoring.seasons import Views

FIRST_DAY = 19017  # from 1970
_OFFSETS = 1000.0, 0.1  # as stored, and in reflectance
_DARK = 0.1  # the quantile of a scene that stands for its darkest ground
_IN_DARKEST_BAND, _IN_ANY_BAND = 0.2, 0.6  # how far the season may move a rise, as shares of the offset


def find_offset(sample: Sequence[Views]) -> float:
    """What every band's darkest ground rose by on that day, if that is the offset; otherwise 0."""
    values, seen = np.dstack([views.values for views in sample]), np.hstack([views.seen for views in sample])
    (times,) = np.nonzero(seen.sum(axis=1) > seen.sum(axis=1).max() / 2)
    is_later = sample[0].days[times] >= FIRST_DAY
    if len(values) < 2 or min(is_later.sum(), (~is_later).sum()) < RUN:
        return 0.0
    dark = np.array([np.quantile(values[:, time, seen[time]], _DARK, axis=1) for time in times])
    earlier, later = (np.quantile(dark[days], 0.25, axis=0) for days in (~is_later, is_later))
    for offset in _OFFSETS:
        error = np.abs((later - earlier) / offset - 1)
        if error[earlier.argmin()] < _IN_DARKEST_BAND and error.max() < _IN_ANY_BAND:
            return offset
    return 0.0


def without_offset(views: Views, offset: float) -> Views:
    if not offset:
        return views
    return views._replace(values=views.values - (offset * (views.days >= FIRST_DAY)).astype(np.float32)[:, None])
