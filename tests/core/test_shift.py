import numpy as np
import pytest
from scipy import ndimage

from geochange.core.pixels import Pixels
from geochange.core.shift import Shift, measure_shift


def window(seed, shift, side=128, speckle=False, bands=(2, 2), hole=False):
    rng = np.random.default_rng(seed)
    land = np.exp(ndimage.gaussian_filter(rng.standard_normal((side + 40, side + 40)), 1.5) * 3)
    dates = [land] * bands[0] + [1.3 * ndimage.shift(land, shift) + 0.2] * bands[1]
    values = np.stack(dates)[:, 20:-20, 20:-20]
    values = values * rng.gamma(4, 1 / 4, values.shape) if speckle else values + rng.normal(0, 0.03, values.shape)
    valid = rng.random((side, side)) > 0.005 * hole
    valid[: side // 2] &= not hole
    return Pixels(np.ascontiguousarray(values * valid, "float32"), valid, bands[0])


@pytest.mark.parametrize("shift", [(0, 0), (1, 0), (0, -1), (-2, 3), (9, -7)])
@pytest.mark.parametrize("form", [{}, {"speckle": True}, {"bands": (1, 9)}, {"hole": True}, {"side": 48}], ids=str)
def test_a_whole_shift_is_found(shift, form):
    found = measure_shift([window(seed, shift, **form) for seed in range(5)])
    assert found.correction == shift
    assert (found.rows, found.cols) == pytest.approx(shift, abs=0.2)
    assert found.windows == 5


def test_part_of_a_pixel_is_reported_and_left():
    found = measure_shift([window(seed, (0.6, -0.3)) for seed in range(4)])
    assert (found.rows, found.cols) == pytest.approx((0.6, -0.3), abs=0.1)
    assert found.correction == (0, 0)


@pytest.mark.parametrize(("shifted", "correction"), [(3, (0, 0)), (4, (0, 0)), (5, (2, 2))])
def test_most_windows_must_agree(shifted, correction):
    assert measure_shift([window(n, (2, 2) if n < shifted else (0, 0)) for n in range(8)]).correction == correction


def test_ten_windows_settle_it_only_if_they_all_agree():
    moved, still = window(0, (2, 2), side=48), window(1, (0, 0), side=48)
    assert measure_shift([moved] * 36).windows == 10
    assert measure_shift([window(n, (0, 1.3 + 0.4 * (n % 2))) for n in range(14)]).windows == 14
    for sample in ([moved] * 12 + [still] * 24, [moved, still, still] * 12):
        found = measure_shift(sample)
        assert (found.correction, found.windows, found.agreement) == ((0, 0), 36, 24 / 36)


@pytest.mark.parametrize("side", [32, 128])
def test_unrelated_dates_are_never_moved(side):
    for seed in range(30):
        first, second = window(seed, 0, side), window(seed + 100, 0, side)
        assert measure_shift([Pixels(np.concatenate([first.before, second.after]), first.valid, 2)]).correction == (
            0,
            0,
        )


def test_a_straight_edge_says_nothing_of_a_shift_along_it():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        values = rng.normal(0, 0.01, (2, 128, 128)) + (np.arange(128) // 9 % 2 + np.arange(128) // 23 % 2)
        assert measure_shift([Pixels(values.astype("float32"), np.ones((128, 128), bool), 1)]).correction == (0, 0)


def test_nothing_to_measure():
    flat, valid = np.full((2, 64, 64), 7, "float32"), np.ones((64, 64), bool)
    sample = [Pixels(flat, valid, 1), Pixels(flat * 0, ~valid, 1), Pixels(flat[:1], valid, 1), window(0, 0, side=1)]
    assert measure_shift(sample) == measure_shift([]) == Shift()
