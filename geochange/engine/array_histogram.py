"""The histogram of any array, for `fit_mixture`."""

import math
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import delayed
from numpy.typing import NDArray

from geochange.core.histogram import BINS, Counts, Histogram, centre_of, count, encode
from geochange.core.validity import missing
from geochange.errors import InputError
from geochange.sources.array_headers import value_tags
from geochange.sources.arrays import as_numbers

_CENTRE_VALUES = 250_000
_COUNTED_AT_ONCE = 1 << 22


def histogram_of(image: Any) -> Histogram:
    """Of the valid values of any array. They are counted about one centre, so numpy and any chunks agree to the bit."""
    name = "the difference image"
    if isinstance(image, xr.Dataset):
        raise InputError(f"{name} is a Dataset. Give one of its variables.")
    is_tagged = isinstance(image, xr.DataArray)
    (nodata,), (scale,), (offset,) = value_tags(image, name, 1) if is_tagged else ([None], [1], [0])
    values = as_numbers(image.data if is_tagged else image, name)
    values = values if values.ndim else values.reshape(1)

    def decoded(stored: NDArray[Any]) -> NDArray[Any]:
        absent = missing(stored, nodata)
        scaled = stored if (scale, offset) == (1, 0) else stored.astype(np.float64) * scale + offset
        return scaled if absent is None else scaled[~absent]

    def counted(stored: NDArray[Any]) -> Counts:
        return count(encode(decoded(stored), centre))

    def largest(stored: NDArray[Any]) -> NDArray[Any]:
        return np.array([found.max() if (found := decoded(stored)).size else np.nan], np.float64)

    def over_pieces(work: Any, length: int, dtype: type) -> Any:
        if not isinstance(values, da.Array):
            return np.stack(
                [work(piece) for piece in np.array_split(values.ravel(), values.size // _COUNTED_AT_ONCE + 1)]
            )
        pieces = values.to_delayed().flat
        return da.stack([da.from_delayed(delayed(work)(piece), (length,), dtype) for piece in pieces])

    step = math.ceil((values.size / _CENTRE_VALUES) ** (1 / values.ndim))
    sample = decoded(np.asarray(values[(slice(None, None, step),) * values.ndim]))
    centre = centre_of(sample if sample.size else np.fmax.reduce(np.asarray(over_pieces(largest, 1, np.float64))))
    return Histogram.from_counts(np.asarray(over_pieces(counted, BINS, np.int64).sum(0)), centre)
