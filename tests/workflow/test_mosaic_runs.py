"""A mosaic whose tiles are separate acquisitions, through the whole engine."""

import numpy as np
import pytest
from scenes import kappa, optical, write_pair

import geochange
from geochange.grid import Window


@pytest.mark.parametrize("seed", [0, 1])
def test_no_tile_of_twenty_five_is_flagged(tmp_path, seed):
    rng, side = np.random.default_rng(seed), 410
    scene = optical(seed, shape=(5 * side, 5 * side), changed=0.04)
    after, tiles = scene.after.astype("float32"), Window(0, 0, 5 * side, 5 * side).split(side, side)
    for tile in tiles:
        after[:, *tile.slices] *= rng.uniform(0.85, 1.25, (4, 1, 1))
        after[:, *tile.slices] += rng.uniform(0, 300, (4, 1, 1))
    mask = geochange.detect(*write_pair(tmp_path, scene.before, after.astype("uint16"))).mask.values
    assert max((mask == 1)[tile.slices][~scene.truth[tile.slices]].mean() for tile in tiles) < 0.05
    assert kappa(mask, scene.truth) > 0.9


@pytest.mark.usefixtures("narrow_cells")
def test_delta_is_the_same_for_any_chunking(tmp_path):
    scene = optical(shape=(1100, 1400), changed=0.04)
    after = scene.after.astype("float32")
    after[:, 508:] = 1.25 * after[:, 508:] + 200  # a seam beside the edge of a small block
    paths = write_pair(tmp_path, scene.before, after.astype("uint16"))
    small, whole = (geochange.detect(*paths, compute={"chunk": chunk}) for chunk in (128, 4096))
    assert "radiometries" in whole.summary.radiometry
    np.testing.assert_array_equal(small.delta, whole.delta)
