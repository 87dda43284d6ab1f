"""What the scenes hold at one pixel: the values of each date, and its history in a series."""

import math
from typing import Any

import numpy as np

from geochange.engine.monitoring import read_views
from geochange.grid import Window
from geochange.review.ground import Ground, View
from geochange.review.imagery import Imagery
from geochange.workflow.monitoring import telling_quantity

_DECIBELS = {"power": 10, "amplitude": 20}


def probe(ground: Ground, imagery: Imagery, pixel: Window) -> dict[str, Any]:
    """`pixel` is a window of the scene. Each row of `bands` is a name, then its value on each date."""
    names, counts = ground.plan.band_names, [len(reader.scene.bands) for reader in ground.cube.scenes]
    values = imagery.read(View(pixel))[..., 0, 0]
    rows = [
        [name, *(finite(date[band]) if band < count else None for date, count in zip(values, counts, strict=True))]
        for band, name in enumerate(names)
    ]
    place = ground.cube.grid.transform @ (pixel.left + 0.5, pixel.top + 0.5)
    return {"place": place, "bands": rows, "history": _history(ground, pixel)}


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _history(ground: Ground, pixel: Window) -> dict[str, Any] | None:
    """Days count from 1970."""
    plan, composites = ground.plan, ground.decoder.composites
    sides = [composites.get(date.rasters[0].token) for date in plan.dates.values()]
    sides_readers = [side.readers if side else [alone] for side, alone in zip(sides, ground.cube.scenes, strict=True)]
    readers = [reader for side in sides_readers for reader in side]
    if not any(sides) or not all(reader.scene.time for reader in readers):
        return None
    if len({len(reader.scene.bands) for reader in readers}) > 1:
        return None
    since = min(str(reader.scene.time) for reader in sides_readers[-1])[:10]
    readers.sort(key=lambda reader: str(reader.scene.time))
    (((days, values, seen), _),) = read_views(readers, [pixel], ground.forgetful(), ground.runner)
    with np.errstate(all="ignore"):
        values = factor * np.log10(values) if (factor := _DECIBELS.get(str(plan.job.sar))) else values
    name, (series,) = telling_quantity(plan, values[..., 0])
    known = seen[:, 0] & np.isfinite(series)
    return {"quantity": name, "days": days[known].tolist(), "values": series[known].tolist(), "since": since}
