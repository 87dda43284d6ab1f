"""`sample` and `assess` on class maps, and references whose polygons say what they hold."""

import csv
import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import scenes
import shapely
from click.testing import CliRunner

from geochange.cli.commands import commands
from geochange.core.accuracy import stratified_estimates
from geochange.core.classing import MapClass
from geochange.errors import GeochangeError
from geochange.outputs.class_tag import class_tag

NAMES = {0: "unchanged", 1: "löw", 4: "very_high", 7: "lake"}
MAPPED = np.uint8([0] * 6 + [1, 1, 4, 7]).repeat(10)[None].repeat(100, axis=0)
TRUTH = np.where((MAPPED == 1) & (np.arange(100)[:, None] < 30), 4, MAPPED)


@pytest.fixture(autouse=True)
def class_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.write("classes.tif", MAPPED, nodata=255)
    with rasterio.open("classes.tif", "r+") as file:
        file.update_tags(**class_tag([MapClass(v, name, (0, 0, 0), v != 7) for v, name in NAMES.items() if v]))


def command(line):
    return CliRunner().invoke(commands, line.split(), catch_exceptions=False).stdout


def label(spell):
    command("sample classes.tif -n 600 -o points.csv")
    rows = list(csv.DictReader(Path("points.csv").read_text().splitlines()))
    places = [~scenes.TRANSFORM @ (float(row["x"]), float(row["y"])) for row in rows]
    lines = [f"{row['x']},{row['y']},{spell(TRUTH[int(y), int(x)])}" for row, (x, y) in zip(rows, places, strict=True)]
    Path("points.csv").write_text("\n".join(["x,y,reference", *lines]))


def test_the_worked_example_of_olofsson_2014():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    found = stratified_estimates(counts, [0.02, 0.015, 0.32, 0.645])
    hectares = [(round(9e5 * share.value), round(9e5 * share.ci95)) for share in found.shares]
    assert hectares == [(21158, 6158), (11686, 3756), (285770, 15510), (581386, 16282)]


@pytest.mark.parametrize("spell", [NAMES.get, lambda value: NAMES[value].replace("_", " ").title(), "{}.0".format])
def test_each_class_gets_an_area_whose_interval_holds_the_truth(spell):
    label(spell)
    said = json.loads(command("assess classes.tif --samples points.csv --json"))
    for (value, name), found in zip(NAMES.items(), said["classes"], strict=True):
        assert found["name"] == name and sum(found["points"].values()) >= 50
        assert abs(found["area_m2"] - (value == TRUTH).sum() * 100.08) <= 1.5 * found["area_ci95_m2"] + 10
        assert (found["area_ci95_m2"] > 0) == (value in (1, 4))
    assert (said["changed_area_m2"], said["changed_area_ci95_m2"]) == pytest.approx((3000 * 100.08, 0), rel=1e-4)
    assert "very_high" in command("assess classes.tif --samples points.csv")


@pytest.mark.parametrize(("words", "cause"), [("01", "1 could mean changed"), (("no", "yes"), "sample the mask")])
def test_labels_that_name_no_class_are_refused(words, cause):
    label(lambda value: words[int(value > 0)])
    with pytest.raises(GeochangeError, match=cause):
        command("assess classes.tif --samples points.csv")


def test_too_few_points_for_the_classes_are_refused():
    with pytest.raises(GeochangeError, match="from 200"):
        command("sample classes.tif -n 100 -o points.csv")


@pytest.mark.parametrize(
    ("labels", "counts"),
    [
        (["Changed", "no", "lo\u0308w"], [1000, 0, 1000, 0]),  # the first two contradict each other on columns 70 to 80
        (["1", None, "yes"], [2000, 0, 0, 7000]),
        (["FIRE-1", "FIRE-2", "FIRE-3"], [3000, 0, 0, 7000]),
    ],
)
def test_polygons_say_what_they_hold(labels, counts):
    spans = (60, 80), (70, 90), (60, 62)
    boxes = [shapely.box(*scenes.TRANSFORM @ (left, 100), *scenes.TRANSFORM @ (right, 0)) for left, right in spans]
    fields = [np.array(labels, object)], ["Reference"]
    pyogrio.raw.write("truth.gpkg", shapely.to_wkb(boxes), *fields, crs=scenes.CRS, geometry_type="Polygon")
    said = json.loads(command("assess classes.tif --reference truth.gpkg --json"))
    assert [said[key] for key in ("true_positive", "false_negative", "false_positive", "true_negative")] == counts
