"""Spectral indices of named bands."""

from collections.abc import Sequence

import numpy as np

from geochange.core.pixels import Floats


def normalised_difference(first: Floats, second: Floats, softening: float = 0.0) -> Floats:
    """(first - second) / (first + second + softening), NaN where the denominator is not positive."""
    total = first + second
    if softening:
        total += np.float32(softening)
    if total.min() <= 0:
        np.copyto(total, np.nan, where=total <= 0)
    index: Floats = np.divide(first - second, total, out=total)
    return index


def position(names: Sequence[str], *wanted: str) -> int | None:
    """That of the first of the `wanted` bands that is there."""
    return next((names.index(name) for name in wanted if name in names), None)
