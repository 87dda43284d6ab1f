"""The layer of dates."""

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import CHANGED, NODATA, Bytes, Floats


def date_layer(days: Floats, mask: Bytes) -> NDArray[np.int32]:
    """Days from 1970 as numbers such as 20240627 where the mask is changed; 0 where unchanged, and -1 where unseen."""
    layer, changed = np.zeros(mask.shape, np.int32), mask == CHANGED
    layer[mask == NODATA] = -1
    distinct, place = np.unique(days[changed].astype(np.int64), return_inverse=True)
    numbers = [int(str(day).replace("-", "")) for day in distinct.astype("datetime64[D]")]
    layer[changed] = np.array(numbers, np.int32)[place]
    return layer
