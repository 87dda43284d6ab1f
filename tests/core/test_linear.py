"""The shared statistics, against numpy's own."""

import numpy as np
import pytest

from geochange.core.linear import moments, quantiles


@pytest.mark.parametrize("shape", [(1,), (2,), (501,), (4, 30), (3, 2, 77)], ids=str)
@pytest.mark.parametrize("shares", [0.5, 0.01, (0, 0.02, 1)], ids=str)
def test_quantiles(shape, shares):
    values = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(quantiles(values, shares), np.quantile(values, shares, axis=-1), strict=True)


def test_weighted_moments():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(1000, 3, (4, 200)), rng.random(200)
    mean, covariance = moments(values, weights)
    np.testing.assert_allclose(mean, np.average(values, axis=1, weights=weights))
    np.testing.assert_allclose(covariance, np.cov(values, aweights=weights, ddof=0))
