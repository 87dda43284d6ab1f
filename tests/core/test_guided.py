"""The guided filter: a wide mean that keeps to its own field."""

import numpy as np
import pytest

from geochange.core.guided import guided_mean

SHAPE = (160, 160)
FIELD = np.indices(SHAPE)[1] >= 80
EVERYWHERE = np.ones(SHAPE, bool)


def mean_of(image, before, after, valid=EVERYWHERE):
    return guided_mean(image.astype("float32"), np.array([before, after], "float32") * valid, valid)


@pytest.mark.parametrize("dates", [(1, 0), (0, 1), (1, 1), (1, -1)], ids=str)
def test_the_mean_stops_at_an_edge_that_either_date_shows(dates):
    noisy = 1 + FIELD + np.random.default_rng(0).normal(0, 0.3, SHAPE)
    found = mean_of(noisy, *(60 * FIELD * shown for shown in dates))
    assert np.abs(found - (1 + FIELD))[:, np.r_[:78, 82:160]].max() < 0.05


def test_on_even_ground_it_is_the_plain_mean_of_60_pixels_a_side():
    image = np.random.default_rng(0).random(SHAPE) + FIELD
    found = mean_of(image, np.zeros(SHAPE), np.zeros(SHAPE))
    assert found[80:84, 64:68].mean() == pytest.approx(image[52:112, 36:96].mean(), abs=0.002)


def test_missing_pixels_have_no_say():
    valid = (np.random.default_rng(0).random(SHAPE) > 0.3) & ~FIELD
    found = mean_of(np.where(valid, 1.5, 9), np.full(SHAPE, 20), np.full(SHAPE, -20), valid)
    np.testing.assert_allclose(found[valid], 1.5, rtol=1e-3)
