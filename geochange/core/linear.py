"""Linear maps of a pixel's bands, and the weighted statistics that they are fitted with."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geochange.core.pixels import Floats

Doubles = NDArray[np.float64]

TINY = 1e-30  # keeps a division defined where a band is constant
_RUN = 1 << 15  # pixels that stay in the processor's cache from one step to the next
_PADDING = 16  # rows whose length is a power of two would compete for the same lines of that cache
_SHRINKAGE = 0.3  # of correlations towards 0, so that a repeated band, or colour that JPEG smoothed, is harmless


@dataclass(frozen=True, eq=False)
class Linear:
    """`weights @ values + constant`, for values of shape (band, point)."""

    weights: Doubles
    constant: Doubles

    def __call__(self, values: Doubles) -> Doubles:
        mapped = self.weights @ values
        mapped += self.constant[:, None]
        return mapped

    def of_image(self, values: Floats) -> Floats:
        """The same map in single precision, for values of shape (band, ...)."""
        mapped = self.weights.astype(np.float32) @ values.reshape(len(values), -1).astype(np.float32, copy=False)
        mapped += self.constant.astype(np.float32)[:, None]
        return mapped.reshape(-1, *values.shape[1:])

    def in_runs(self, values: Floats) -> Iterator[tuple[slice, Floats]]:
        """`of_image` as (row, pixel), for a run of whole lines of pixels at a time. Each overwrites the one before."""
        matrix = np.column_stack([self.weights, self.constant]).astype(np.float32)
        lines = values[..., None] if values.ndim == 2 else values.reshape(len(values), -1, values.shape[-1])
        step = -(-_RUN // (width := lines.shape[2]))
        length = min(step, lines.shape[1]) * width + _PADDING
        given, mapped = (np.empty((rows, length), np.float32) for rows in matrix.shape[::-1])
        given[-1] = 1  # for the constant
        for top in range(0, lines.shape[1], step):
            used = (part := lines[:, top : top + step])[0].size
            given[:-1, :used].reshape(part.shape)[:] = part
            yield slice(top * width, top * width + used), np.matmul(matrix, given[:, :used], out=mapped[:, :used])

    def __sub__(self, other: Linear) -> Linear:
        return Linear(self.weights - other.weights, self.constant - other.constant)

    def __mul__(self, factor: float) -> Linear:
        return Linear(self.weights * factor, self.constant * factor)

    def then(self, matrix: Doubles) -> Linear:
        """This map, followed by a matrix."""
        return Linear(matrix @ self.weights, matrix @ self.constant)

    @staticmethod
    def stacked(*maps: Linear) -> Linear:
        return Linear(np.vstack([m.weights for m in maps]), np.concatenate([m.constant for m in maps]))


def shares(weights: Doubles) -> Doubles:
    """The same weights, adding up to 1."""
    scaled: Doubles = weights / (weights.sum() + TINY**2)
    return scaled


def average(values: Doubles, weights: Doubles) -> Doubles:
    """The weighted mean along the last axis."""
    mean: Doubles = values @ (weights / weights.sum())
    return mean


def moments(values: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    """The weighted mean and covariance of (band, point) values."""
    mean = average(values, weights)
    centred = values - mean[:, None]
    centred *= np.sqrt(weights / weights.sum())
    return mean, centred @ centred.T


def quantile(values: Doubles, weights: Doubles, share: float) -> float:
    order = np.argsort(values)
    passed = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(passed, share * passed[-1])]])


def quantiles(values: NDArray[Any], shares: ArrayLike) -> Doubles:
    """`np.quantile` along the last axis, for finite values. Sorting is several times as quick as its selection."""
    ordered, places = np.sort(values), np.multiply(shares, values.shape[-1] - 1)
    low, high = (ordered[..., end(places).astype(np.intp)].astype(np.float64) for end in (np.floor, np.ceil))
    found: Doubles = low + (high - low) * (places % 1)
    return np.moveaxis(found, -1, 0) if places.ndim else found


def below(values: Doubles, bound: float, sharpness: int = 12) -> Doubles:
    """A weight of 1 under `bound` and 0 above it, with no step between: a small change in a value changes it little."""
    weights: Doubles = 1 / (1 + np.clip(values / bound, 0, 1e3) ** sharpness)
    return weights


def whitener(covariance: Doubles, shrinkage: float = _SHRINKAGE) -> Doubles:
    """The matrix that leaves noise of that covariance uncorrelated, and of unit variance."""
    deviation = np.sqrt(np.diag(covariance)) + TINY
    correlation = (1 - shrinkage) * covariance / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 1)
    matrix: Doubles = np.linalg.inv(np.linalg.cholesky(correlation)) / deviation
    return matrix


def regression(target: Doubles, values: Doubles, features: Doubles, weights: Doubles, ridge: float) -> Linear:
    """The map of `values` that best predicts `target`, using only the combinations of bands in `features`."""
    mean, covariance = moments(np.vstack([features @ values, target]), weights)
    count = len(features)
    inverse_root = whitener(covariance[:count, :count], ridge) * varies(mean, np.diag(covariance))[:count]
    slope = covariance[count:, :count] @ inverse_root.T @ inverse_root
    return Linear(slope @ features, mean[count:] - slope @ mean[:count])


def varies(mean: Doubles, variance: Doubles) -> NDArray[np.bool_]:
    """Which bands vary by more than `float32` rounds."""
    return variance > np.square(np.finfo(np.float32).eps * mean) + TINY**2
