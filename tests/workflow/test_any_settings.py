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
# Any one method goes with any of these.
VALID = {
    **{f"{date}.scale": [0.5, 1, 3] for date in ("before", "after")},
    **{f"{date}.offset": [-1, 0, 0.5, 3] for date in ("before", "after")},
    **{f"{date}.nodata": [*NUMBERS, "none"] for date in ("before", "after")},
    "em.alpha": [0.3, 0.5],
    "em.max_iter": [1, 3, 100],
    "em.tol": [1e-30, 0.5],
    "context.beta": [0, 0.5, 3],
    "min_area_m2": [0, 0.5, 500, 1e30],
    "compute.chunk": [64, 1000],
    "after.mask": ["none", {"path": "before.tif", "band": 1, "values": [0]}],
    "aoi": [[WEST, NORTH - 200, WEST + 200, NORTH]],
    "decision.no_change_test": [False],
    "coregister": ["auto"],
}
METHODS = [
    {},
    {"bands": [2, 1]},
    {"bands": [1], "difference.direction": "increase"},
    {"normalize": "none"},
    {"preset": "bruzzone2000"},
    {"difference.method": "mad"},
    {"difference.index": [1, 2]},
    {"bands": {"red": 1, "nir": 2}, "difference.index": "ndvi", "difference.direction": "decrease"},
    {"sar": "amplitude"},
    {"sar": "power", "bands": [2], "difference.direction": "decrease"},
]


def drawn(choices, rng):
    return {key: rng.choice(choices[key]) for key in rng.sample(list(choices), rng.randint(1, 3))}


def run(folder, changes):
    scenes.write_pair(folder, *scenes.optical(shape=(48, 64), bands=3)[:2])
    keys = {"before": "before.tif", "after": "after.tif", "output": {"mask": "out/m.tif", "probability": "out/p.tif"}}
    (folder / "p.yaml").write_text(json.dumps(keys))
    return geochange.run(folder / "p.yaml", set=[f"{key}={typed(value)}" for key, value in changes.items()])


@pytest.mark.parametrize("seed", range(50))
def test_valid_settings_are_never_refused(tmp_path, seed):
    changes = METHODS[seed % len(METHODS)] | drawn(VALID, random.Random(seed))
    assert_outputs_agree(tmp_path, run(tmp_path, changes), changes)


@pytest.mark.parametrize("seed", range(100))
def test_any_settings(tmp_path, seed):
    changes = drawn(CHOICES, random.Random(seed))
    try:
        summary = run(tmp_path, changes)
    except geochange.GeochangeError as error:
        assert any(value not in VALID.get(key, ()) for key, value in changes.items()), error
        assert not str(error).startswith("Unexpected"), changes
        assert not (tmp_path / "out").exists()
        return
    assert_outputs_agree(tmp_path, summary, changes)


def assert_outputs_agree(tmp_path, summary, changes):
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
