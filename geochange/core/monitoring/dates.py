"""The layer of dates."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geochange.core.pixels import CHANGED, NODATA, Bytes, Floats


def dated(days: Floats, mask: Bytes, areas: ArrayLike) -> tuple[NDArray[np.int32], dict[int, float]]:
    """Days from 1970 as numbers such as 20240627, with 0 for unchanged and -1 for unseen; and the area of each."""
    layer, changed = np.zeros(mask.shape, np.int32), mask == CHANGED
    layer[mask == NODATA] = -1
    distinct, place = np.unique(days[changed].astype(np.int64), return_inverse=True)
    numbers = [int(str(day).replace("-", "")) for day in distinct.astype("datetime64[D]")]
    layer[changed] = np.array(numbers, np.int32)[place]
    totals = np.bincount(place, np.broadcast_to(areas, mask.shape)[changed])
    return layer, dict(zip(numbers, totals.tolist(), strict=True))
