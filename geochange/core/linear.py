"""Linear maps of a pixel's bands, and the statistics that they are fitted with."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from geochange.core.pixels import Floats
from geochange.core.points import Doubles


@dataclass(frozen=True, eq=False)
class Linear:
    """`weights @ values + constant`, for values of shape (band, point)."""

    weights: Doubles
    constant: Doubles

    def __call__(self, values: Doubles) -> Doubles:
        return self.weights @ values + self.constant[:, None]

    def of_image(self, values: Floats) -> Floats:
        """The same map in single precision, for values of shape (band, ...)."""
        mapped = self.weights.astype(np.float32) @ values.reshape(len(values), -1).astype(np.float32, copy=False)
        mapped += self.constant.astype(np.float32)[:, None]
        return mapped.reshape(-1, *values.shape[1:])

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


def moments(values: Doubles) -> tuple[Doubles, Doubles]:
    """The mean and covariance of (band, point) values."""
    mean = values.mean(axis=1)
    centred = values - mean[:, None]
    return mean, centred @ centred.T / values.shape[1]


def whitener(covariance: Doubles, shrink: float) -> Doubles:
    """The matrix that leaves unit, unrelated noise. Shrinking towards the diagonal makes repeated bands harmless."""
    deviation = np.sqrt(np.diag(covariance)) + 1e-100
    correlation = (1 - shrink) * covariance / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 1)
    matrix: Doubles = np.linalg.inv(np.linalg.cholesky(correlation)) / deviation
    return matrix


def regression(target: Doubles, values: Doubles, features: Doubles, ridge: float) -> Linear:
    """The map of `values` that best predicts `target`, using only the combinations of bands in `features`."""
    mean, covariance = moments(np.vstack([features @ values, target]))
    count = len(features)
    inverse_root = whitener(covariance[:count, :count], ridge) * _varies(mean[:count], np.diag(covariance)[:count])
    slope = covariance[count:, :count] @ inverse_root.T @ inverse_root
    return Linear(slope @ features, mean[count:] - slope @ mean[:count])


def _varies(mean: Doubles, variance: Doubles) -> Doubles:
    return (variance > np.square(1e-7 * mean) + 1e-100).astype(np.float64)


def chi_squared(share: float, degrees: int) -> float:
    """The value under which that share of a chi-squared variable lies (Wilson and Hilferty, 1931)."""
    spread = 2 / (9 * degrees)
    return float(degrees * (1 - spread + NormalDist().inv_cdf(share) * spread**0.5) ** 3)
