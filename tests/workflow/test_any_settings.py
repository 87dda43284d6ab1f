"""A pipeline with any few keys changed gives outputs that agree with each other, or a plain error and no file."""

import json
import random

import numpy as np
import pytest
import scenes

import geochange

NUMBERS = [0, -1, 1, 3, 0.5, 1e-30, 1e30, -1e30, 1e300]
BANDS = [[1], [2, 1], [9], ["nir"], {"red": 1, "nir": 2}, {"SCL": 1}]
WEST, NORTH = scenes.TRANSFORM.c, scenes.TRANSFORM.f
CHOICES = {
    **{f"{date}.{key}": NUMBERS for date in ("before", "after") for key in ("scale", "offset", "nodata")},
    **dict.fromkeys(["em.alpha", "em.max_iter", "em.tol", "decision.threshold", "context.beta"], NUMBERS),
    **dict.fromkeys(["min_area_m2", "compute.chunk"], NUMBERS),
    **dict.fromkeys(["bands", "after.bands"], BANDS),
    "after.path": ["before.tif", "absent.tif", "p.yaml", "."],
    "after.mask": ["none", {"band": 1, "bits": [0], "buffer": 0}, {"path": "before.tif", "kind": "landsat_qa"}],
    "aoi": [[WEST, NORTH - 200, WEST + 200, NORTH], [WEST, NORTH - 1, WEST + 1, NORTH], [0, 0, 1, 1], "before.tif"],
    "sar": ["power", "amplitude", "db"],
    "preset": ["bruzzone2000"],
    "normalize": ["none"],
    "difference.method": ["mad", "index"],
    "difference.index": ["ndvi", [1, 2], [1, 9]],
    "difference.direction": ["increase", "decrease"],
    "decision.no_change_test": [False],
}


@pytest.mark.parametrize("seed", range(120))
def test_any_settings(tmp_path, seed):
    scenes.write_pair(tmp_path, *scenes.optical(shape=(48, 64), bands=3)[:2])
    keys = {"before": "before.tif", "after": "after.tif", "output": {"mask": "out/m.tif", "probability": "out/p.tif"}}
    (tmp_path / "p.yaml").write_text(json.dumps(keys))
    rng = random.Random(seed)
    changes = [f"{key}={typed(rng.choice(CHOICES[key]))}" for key in rng.sample(list(CHOICES), rng.randint(1, 3))]
    try:
        summary = geochange.run(tmp_path / "p.yaml", set=changes)
    except geochange.GeochangeError as error:
        assert not str(error).startswith("Unexpected"), changes
        assert not (tmp_path / "out").exists()
        return
    mask, probability = scenes.read(tmp_path / "out/m.tif"), scenes.read(tmp_path / "out/p.tif")
    assert [(mask == value).sum() for value in (0, 1, 255)] == list(summary.pixels.values())
    assert np.array_equal(np.isnan(probability), mask == 255), changes
    assert (probability[mask == 1] > 0.5).all(), changes
    assert summary.verdict == "change" or not (mask == 1).any()


@pytest.mark.parametrize(("key", "value"), [("scale", 1e37), ("scale", 1e-60), ("offset", 1e30), ("offset", 1e300)])
def test_a_scale_or_offset_that_erases_the_image_is_refused(tmp_path, key, value):
    before, after = scenes.write_pair(tmp_path, *scenes.optical()[:2])
    with pytest.raises(geochange.InputError, match=r"after\.tif.*Check scale and offset"):
        geochange.detect(before, {"path": after, key: value})


def typed(value):
    return value if isinstance(value, str) else json.dumps(value)
