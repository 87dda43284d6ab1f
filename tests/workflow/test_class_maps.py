"""Land-cover maps as the two dates."""

import numpy as np
import pytest
import scenes

import geochange

SHAPE = 120, 140
LEGENDS = (
    [0, 1],
    [0, 255],
    [1, 2, 3],
    [1, 2, 3, 4, 5, 6, 7, 8, 9],
    [11, 21, 22, 41, 42, 43, 71, 82, 90],
    [111, 112, 311, 312, 523],
)


def land_cover(codes):
    rng = np.random.default_rng(0)
    classes = np.argmax([scenes.texture(rng, SHAPE, 3) for _ in codes], axis=0)
    later = np.where(scenes.texture(rng, SHAPE, 5) > 1.3, (classes + 1) % len(codes), classes)
    later[5, 5] = (classes[5, 5] + 1) % len(codes)
    return np.array(codes, "int16")[[classes, later]]


@pytest.mark.parametrize("codes", LEGENDS)
def test_every_change_of_code_is_mapped_and_no_other(tmp_path, codes):
    before, after = land_cover(codes)
    output = {"mask": tmp_path / "m.tif", "report": tmp_path / "r.html", "probability": tmp_path / "p.tif"}
    result = geochange.detect(*scenes.write_pair(tmp_path, before, after), output=output)
    np.testing.assert_array_equal(scenes.read(output["mask"]), before != after)
    assert [one["name"] for one in result.summary.classes] == ["changed"]
    assert any("class maps" in note for note in result.summary.notes)


def test_one_pixel_is_change_and_none_is_not():
    before, _ = land_cover(LEGENDS[3])
    after = before.copy()
    assert geochange.detect(before, after).verdict == "no_change"
    after[60, 60] = 95
    assert geochange.detect(before, after).summary.pixels["changed"] == 1


def test_heights_in_whole_metres_are_still_measurements():
    rng = np.random.default_rng(0)
    ground, pit = 100 + 4 * scenes.texture(rng, SHAPE, 20), scenes.texture(rng, SHAPE, 6) > 1.6
    before, after = np.round([ground, ground + rng.normal(0, 0.15, SHAPE) - 12 * pit]).astype("int16")
    assert scenes.kappa(geochange.detect(before, after).mask, pit) > 0.9
