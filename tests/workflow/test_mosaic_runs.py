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
