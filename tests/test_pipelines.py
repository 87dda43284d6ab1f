"""The examples run as they are, and find the change that was simulated."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from ruamel.yaml import YAML
from sklearn.metrics import cohen_kappa_score

import geochange
from geochange.errors import OutputError
from geochange.workflow.demo import write_demo

PROJECT = Path(__file__).parents[1]
SAMPLES = PROJECT / "data_samples"

# For each example, the masks that it writes under out/ and the sample whose truth each should match.
EXAMPLES = {
    "demo": {"demo/change.tif": "burn"},
    "published_method": {"published_method/change.tif": "burn"},
    "sentinel2_burn": {"sentinel2_burn/burn.tif": "burn"},
    "landsat": {"landsat/clearing.tif": "landsat"},
    "sentinel1_flood": {"sentinel1_flood/flood.tif": "flood"},
    "batch": {"batch/burn.tif": "burn", "batch/flood.tif": "flood", "batch/clearing.tif": "landsat"},
}


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def assert_finds(mask_path, truth_path, cloudy):
    mask, truth = read(mask_path), read(truth_path)
    seen = mask != 255
    assert 0.97 < seen.mean() < 1 if cloudy else seen.all()
    assert cohen_kappa_score(mask[seen], truth[seen]) > 0.9


def assert_outputs_exist(pipeline):
    keys = YAML().load(pipeline)
    for pair in keys.get("pairs", [{}]):
        for path in keys["output"].values():
            assert (pipeline.parent / path.format(**pair)).stat().st_size > 0


@pytest.mark.parametrize("name", sorted(path.stem for path in (PROJECT / "pipelines").glob("*.yaml")))
def test_an_example_finds_the_true_change(tmp_path, name):
    for folder in ("pipelines", "data_samples"):
        shutil.copytree(PROJECT / folder, tmp_path / folder)
    pipeline = tmp_path / "pipelines" / f"{name}.yaml"
    geochange.run(pipeline)
    assert_outputs_exist(pipeline)
    for mask, sample in EXAMPLES[name].items():
        assert_finds(tmp_path / "out" / mask, SAMPLES / sample / "truth.tif", cloudy=sample != "flood")


def test_the_written_demo_finds_the_true_change(tmp_path):
    pipeline = write_demo(tmp_path / "new" / "demo")
    geochange.run(pipeline)
    assert_outputs_exist(pipeline)
    assert_finds(pipeline.parent / "out/change.tif", pipeline.parent / "truth.tif", cloudy=True)


def test_the_demo_replaces_nothing(tmp_path):
    (tmp_path / "after.tif").write_text("mine")
    with pytest.raises(OutputError, match=r"after\.tif already exists"):
        write_demo(tmp_path)
    with pytest.raises(OutputError, match=r"Cannot write .*after\.tif is not a folder"):
        write_demo(tmp_path / "after.tif")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_samples_come_from_their_script_and_say_that_they_are_simulated(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["make_samples.py", str(tmp_path)])
    runpy.run_path(str(SAMPLES / "make_samples.py"), run_name="__main__")
    rasters = list(tmp_path.rglob("*.[tT][iI][fF]"))
    assert len(rasters) == 22
    for made in rasters:
        with rasterio.open(SAMPLES / made.relative_to(tmp_path)) as kept:
            assert "Simulated" in kept.tags()["TIFFTAG_IMAGEDESCRIPTION"]
            # Another processor may round a few values the other way.
            assert np.isclose(kept.read(), read(made), rtol=0.02).mean() > 0.99
