"""Every raster that a job can give, as one declaration each. Files, lazy arrays and checks of room all follow it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from geochange.core.pixels import NODATA
from geochange.outputs.styles import CHANGE, Legend


@dataclass(frozen=True)
class Layer:
    """A key of `output`, whose values are the attribute of that name of a `Classified` block.

    `band` names its one band. Without it there is one for each band that is compared. A layer that `reads_scenes`
    needs their pixels, and not only the difference image.
    """

    dtype: str
    nodata: float
    band: str | None
    legend: Legend | None = None
    reads_scenes: bool = False


LAYERS = {
    "mask": Layer("uint8", NODATA, "change", legend=CHANGE),
    "difference": Layer("float32", math.nan, "difference"),
    "probability": Layer("float32", math.nan, "probability"),
    "delta": Layer("float32", math.nan, None, reads_scenes=True),
}


def reads_scenes(names: Iterable[str]) -> bool:
    return any(LAYERS[name].reads_scenes for name in names if name in LAYERS)
