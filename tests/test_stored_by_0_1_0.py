"""What users stored with release 0.1.0 still opens."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import scenes
from click.testing import CliRunner

import geochange
from geochange.cli.commands import commands


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "data/release_0_1_0", tmp_path / "stored"))


def command(line):
    return CliRunner().invoke(commands, line.split(), catch_exceptions=False).stdout


def stored_summary():
    return json.loads(Path("change.json").read_text())


def test_the_mask_is_assessed_whole():
    mask, truth = scenes.read("change.tif"), scenes.read("truth.tif")
    said = json.loads(command("assess change.tif --reference truth.tif --json"))
    assert said["kappa"] == pytest.approx(scenes.kappa(mask, truth))
    assert said["true_positive"] + said["false_positive"] == stored_summary()["pixels"]["changed"]


def test_the_same_seed_draws_the_same_points():
    command("sample change.tif -n 100 -o again.csv")
    assert Path("again.csv").read_text() == Path("points.csv").read_text()


@pytest.mark.parametrize("name", ["points.csv", "points.gpkg"])
def test_a_sample_gives_the_mapped_area_once_it_is_labelled_like_the_map(name):
    rows = list(csv.DictReader(Path("points.csv").read_text().splitlines()))
    with rasterio.open("change.tif") as mask:
        labels = [str(value) for (value,) in mask.sample((float(row["x"]), float(row["y"])) for row in rows)]
    if name == "points.csv":
        header, *lines = Path(name).read_text().splitlines()
        Path(name).write_text("\n".join([header, *map(str.__add__, lines, labels)]))
    else:
        meta, _, shapes, fields = pyogrio.raw.read(name)
        fields = [*fields[:-1], np.array(labels, object)]
        pyogrio.raw.write(name, shapes, fields, meta["fields"], layer="points", crs=meta["crs"], geometry_type="Point")
    said = json.loads(command(f"assess change.tif --samples {name} --json"))
    assert (said["points"], said["overall_accuracy"]) == (100, pytest.approx(1))
    assert said["changed_area_m2"] == pytest.approx(stored_summary()["changed_area_m2"])


def test_the_pipeline_runs_and_its_summary_tags_and_table_lose_no_key():
    def keys():
        with rasterio.open("change.tif") as mask:
            return {*stored_summary(), *mask.tags(), *Path("results.csv").read_text().splitlines()[0].split(",")}

    old_keys, old_mask = keys(), Path("change.tif").read_bytes()
    (refused,) = geochange.run("pipeline.yaml")
    assert "--overwrite" in refused.error
    assert Path("change.tif").read_bytes() == old_mask
    (done,) = geochange.run("pipeline.yaml", overwrite=True)
    assert done.status == "done"
    assert scenes.kappa(scenes.read("change.tif"), scenes.read("truth.tif")) > 0.85
    assert old_keys <= keys()
