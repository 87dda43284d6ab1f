import numpy as np
import pytest
from scipy import ndimage

from geochange.core.regions import drop_small, join_regions, label_block
from geochange.grid import Window


@pytest.mark.parametrize("seed", range(40))
def test_small_regions_go_as_in_one_whole_image(seed):
    rng = np.random.default_rng(seed)
    shape, share = rng.integers(1, 40, 2).tolist(), rng.choice([0, 0.2, 0.4, 0.6, 1])
    mask = np.where(rng.random(shape) < 0.05, 255, rng.random(shape) < share).astype("uint8")
    areas, least = rng.integers(1, 4, shape).astype(float), rng.integers(0, 20)
    labels, _ = ndimage.label(mask == 1, np.ones((3, 3)))
    sizes = np.bincount(labels.ravel(), areas.ravel())
    expected = np.where((labels > 0) & (sizes[labels] < least), 0, mask)

    windows = Window(0, 0, *shape).split(*rng.integers(1, 15, 2).tolist())
    verdicts = join_regions((label_block(mask[w.slices], w, areas[w.slices]) for w in windows[::-1]), least)
    for window in windows:
        assert np.array_equal(drop_small(mask[window.slices], verdicts[window]), expected[window.slices])
    found = {region: area for v in verdicts.values() for region, area in zip(v.regions, v.areas, strict=True)}
    assert sorted(found.values()) == sorted(size for size in sizes[1:] if size >= least)


@pytest.mark.parametrize("flip", [1, -1])
def test_a_diagonal_is_joined_through_the_corners_of_blocks(flip):
    mask = np.eye(6, dtype="uint8")[::flip]
    verdicts = join_regions([label_block(mask[w.slices], w, 2.0) for w in Window(0, 0, 6, 6).split(2, 2)], 12)
    assert [area for verdict in verdicts.values() for area in verdict.areas] == [12, 12, 12]
