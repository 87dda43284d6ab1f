import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from geochange.core.histogram import Histogram, centre_of, count, decode, encode

quick = settings(max_examples=60)
images = arrays(np.float32, st.integers(1, 80), elements=st.floats(-(2.0**100), 2.0**100, width=32))


@quick
@given(images)
def test_a_code_is_within_half_a_bin_of_its_value(image):
    centre = centre_of(image)
    error = np.abs(decode(encode(image, centre), centre).astype(float) - image)
    assert centre in image
    assert np.all(error <= np.abs(image.astype(float) - centre) / 255 + np.abs(image) * 2e-7 + 1e-40)


@quick
@given(images)
def test_codes_keep_the_order_of_the_values(image):
    decoded = decode(encode(np.sort(image), 3.0), 3.0)
    assert np.all(decoded[1:] >= decoded[:-1])


@quick
@given(images, st.integers(0, 80))
def test_the_parts_add_up_to_the_whole(image, cut):
    whole = Histogram.from_counts(count(encode(image, 1.0)), 1.0)
    merged = Histogram.merged(Histogram.from_counts(count(encode(part, 1.0)), 1.0) for part in np.split(image, [cut]))
    assert np.array_equal(merged.values, whole.values) and np.array_equal(merged.counts, whole.counts)
    assert whole.total == image.size and np.all(np.diff(whole.values) > 0)


def test_every_kind_of_nan_stays_missing():
    patterns = np.array([0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001] * 9, np.uint32)
    codes = encode(patterns.view(np.float32), 2.0)
    assert np.isnan(decode(codes, 2.0)).all()
    assert Histogram.from_counts(count(codes), 2.0).total == 0


@pytest.mark.parametrize("image", [np.float32([3.4028e38, -3.4028e38]), np.float64([1e300, -1e300])])
def test_overflow_is_not_missing(image):
    assert decode(encode(image, 0.0), 0.0).tolist() == pytest.approx([3.39e38, -3.39e38], rel=0.01)


def test_doubles_far_from_zero_keep_their_detail():
    assert (Histogram.of(1e12 + np.array([0, 0.25, 0.5])).values - 1e12).tolist() == [0, 0.25, 0.5]


def test_grey_levels_are_counted_exactly():
    image = np.random.default_rng(0).integers(0, 256, (400, 500), np.uint8)[::2, 3:]
    histogram = Histogram.of(image)
    assert np.array_equal(histogram.values, np.arange(256))
    assert np.array_equal(histogram.counts, np.bincount(image.ravel()))
    for q in (0, 0.1, 0.5, 0.99, 1):
        assert histogram.quantile(q) == np.quantile(image, q, method="inverted_cdf")


def test_every_code_has_its_own_bin():
    assert (count(np.arange(65536, dtype=np.uint16)) == 1).all()


def test_counts_are_exact_beyond_the_precision_of_a_float():
    assert count(np.zeros(2**24 + 3, np.uint16))[0] == 2**24 + 3


def test_masked_and_infinite_values_are_left_out():
    assert Histogram.of(np.ma.masked_equal([1, 2, -9999, np.inf, np.nan], -9999)).values.tolist() == [1, 2]
    assert centre_of([np.nan]) == 0
