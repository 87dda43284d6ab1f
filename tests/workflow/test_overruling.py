"""A pair that cannot show which ground moved, and the ways in which the analyst settles a map."""

import numpy as np
import pytest
from landscapes import ASH, CROP, FOREST, NAMES, covered, landscape, seen
from scenes import optical, write

import geochange


@pytest.fixture
def all_burnt(tmp_path):
    ground = landscape(covers=(FOREST, CROP))
    dates = seen(ground, covered(ground, ASH, np.ones(ground.shape[1:], bool)))
    return [write(tmp_path / f"{k}.tif", date.astype("uint16"), names=NAMES) for k, date in enumerate(dates)]


def test_a_wholly_burnt_clip_is_refused_with_the_ways_out(all_burnt):
    with pytest.raises(geochange.GeochangeError, match=r"(?s)aoi.*target.*normalize: none"):
        geochange.detect(*all_burnt).mask.load()


@pytest.mark.parametrize(
    "way_out",
    [{"target": "burn"}, {"normalize": "none"}, {"difference": {"index": "nbr"}, "decision": {"delta": -0.1}}],
    ids=str,
)
def test_each_way_out_maps_it(all_burnt, way_out):
    assert (geochange.detect(*all_burnt, **way_out).mask.values == 1).mean() > 0.98


def test_a_threshold_in_index_units_is_pointed_to_delta(all_burnt):
    with pytest.raises(geochange.GeochangeError, match=r"under the noise.*decision\.delta"):
        geochange.detect(*all_burnt, difference={"index": "nbr"}, decision={"threshold": 0.27})


def test_a_difference_image_whose_change_is_low_is_pointed_out_and_can_be_turned():
    scene = optical()
    image = np.random.default_rng(0).normal(0, 0.03, scene.truth.shape) - 0.5 * scene.truth
    assert any("image.scale=-1" in note for note in geochange.detect(image=image).summary.notes)
    turned = geochange.detect(image={"path": image, "scale": -1})
    assert np.array_equal(turned.mask, scene.truth)
    assert not any("image.scale" in note for note in turned.summary.notes)
