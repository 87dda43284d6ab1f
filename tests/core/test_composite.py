import warnings

import numpy as np
import pytest

from geochange.core.composite import Look, composite


def looks_of(count, dtype):
    rng = np.random.default_rng(count)
    values = rng.choice([1, 7, 300, 65535, *rng.integers(2, 9000, 200)], (count, 2, 9, 40)).astype(dtype)
    unseen = rng.random((count, 9, 40)) < np.linspace(0, 1, 40)
    return [Look(*look) for look in zip(values, unseen, strict=True)], np.where(unseen[:, None], np.nan, values)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("count", [*range(1, 14), 31, 100])
def test_the_median_and_the_mean_are_numpys(count, dtype):
    looks, stack = looks_of(count, dtype)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(composite(looks, "median"), np.nanmedian(stack, 0))
        np.testing.assert_allclose(composite(looks, "mean"), np.nanmean(stack, 0), rtol=1e-6)


def test_first_and_last_take_the_nearest_view():
    gaps = np.array([[[0, 1, 1, 1]], [[0, 0, 1, 1]], [[1, 0, 0, 1]]], bool)
    looks = [Look(np.full((1, 1, 4), day, "uint8"), gap) for day, gap in enumerate(gaps, 1)]
    np.testing.assert_array_equal(composite(looks, "first").ravel(), [1, 2, 3, np.nan])
    np.testing.assert_array_equal(composite(looks, "last").ravel(), [2, 3, 3, np.nan])


@pytest.mark.parametrize(
    ("unit", "values", "mean"), [("power", (1, 7), 4), ("amplitude", (1, 7), 5), ("db", (-20, 0), -2.96709)]
)
def test_radar_is_averaged_as_power(unit, values, mean):
    looks = [Look(np.full((1, 1, 1), value, "float32"), None) for value in values]
    assert composite(looks, "mean", unit).item() == pytest.approx(mean, rel=1e-5)
