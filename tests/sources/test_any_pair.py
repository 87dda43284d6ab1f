"""Any type, shape, layout and pattern of holes gives the right pixels, and a right mask or a plain error."""

import tempfile
from pathlib import Path

import numpy as np
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import TRANSFORM, write

import geochange

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64"]
LAYOUTS = [{}, {"blockysize": 1}, {"tiled": True, "blockxsize": 16, "blockysize": 32, "interleave": "band"}]
SIDES = st.sampled_from([1, 2, 3, 17, 128, 129, 225, 490])
NODATA = 120


def holes(rng, pattern, shape):
    rows, cols = np.indices(shape)
    return {
        "none": rows < 0,
        "speckled": rng.random(shape) < 0.3,
        "stripes": rows % 2 == 1,
        "corner": rows + cols < sum(shape) / 3,
        "all but one": rows + cols < sum(shape) - 2,
        "all": rows >= 0,
    }[pattern]


@settings(max_examples=45)
@given(
    shape=st.tuples(SIDES, SIDES),
    bands=st.integers(1, 3),
    types=st.tuples(*[st.sampled_from(TYPES)] * 2),
    pattern=st.sampled_from(["none", "speckled", "stripes", "corner", "all but one", "all"]),
    layout=st.sampled_from(LAYOUTS),
    margin=st.sampled_from([0, 3, 40]),
    fineness=st.sampled_from([1, 2, 3]),
    chunk=st.sampled_from([1, 100, 300]),
)
def test_any_pair(shape, bands, types, pattern, layout, margin, fineness, chunk):
    rng = np.random.default_rng(0)
    before = rng.integers(40, 70, (bands, *shape))
    after = before + rng.integers(-2, 3, before.shape)
    after[:, : shape[0] // 4] += 30
    hole = holes(rng, pattern, shape)
    # The second date is stored with a margin and on a finer grid, neither of which may show.
    stored = np.pad(np.where(hole, NODATA, after), [(0, 0), (margin, 1), (0, margin)], constant_values=50)
    stored = stored.repeat(fineness, 1).repeat(fineness, 2).astype(types[1])
    place = TRANSFORM @ Affine.translation(0, -margin) @ Affine.scale(1 / fineness)
    with tempfile.TemporaryDirectory() as folder:
        dates = (
            write(Path(folder, "a.tif"), before.astype(types[0]), **layout),
            write(Path(folder, "b.tif"), stored, transform=place, nodata=NODATA, **layout),
        )
        pair = geochange.open_pair(*dates, compute={"chunk": chunk})
        np.testing.assert_array_equal(pair["before"], before)
        np.testing.assert_allclose(pair["after"], np.where(hole, np.nan, after), rtol=1e-6)
        try:
            mask, chunked = (geochange.detect(*dates, compute={"chunk": side}).mask.values for side in (None, chunk))
        except geochange.GeochangeError:
            assert (~hole).sum() < 1000
        else:
            np.testing.assert_array_equal(mask, chunked)
            np.testing.assert_array_equal(mask == 255, hole)
