"""What one job writes, keeps and refuses."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pytest
import scenes
import shapely
from PIL import Image
from rasterio import Affine

import geochange
from geochange.config.load import build_pipeline
from geochange.engine.progress import Observer
from geochange.workflow import job
from geochange.workflow.pipeline import run_pipeline

SIDES = {"probability": "p.tif", "polygons": "p.gpkg", "summary": "s.json", "plot": "fit.svg"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dates = dict(zip(("before", "after"), scenes.write_pair(tmp_path, *scenes.optical()[:2]), strict=True))

    def run(overwrite=False, keys=None, folder="out", **outputs):
        paths = {key: f"{folder}/{name}" for key, name in ({"mask": "m.tif"} | outputs).items()}
        return run_pipeline(build_pipeline({**dates, **(keys or {}), "output": paths}), Observer(), overwrite)

    return run


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def forbid_work(monkeypatch):
    monkeypatch.setattr(job, "measure", lambda *_: pytest.fail("pixels were read"))


def test_the_same_job_is_up_to_date_however_it_is_computed(run, monkeypatch, tmp_path):
    first, written = run(**SIDES), stamps(tmp_path / "out")
    forbid_work(monkeypatch)
    compute = {"compute": {"chunk": 64, "workers": 1, "scheduler": "absent/scheduler.json"}}
    assert run(True, compute, **SIDES).as_dict() == first.as_dict() | {"status": "up_to_date"}
    assert stamps(tmp_path / "out") == written
    (tmp_path / "out").rename(tmp_path / "moved")
    assert run(folder="moved", **SIDES).status == "up_to_date"


def test_a_changed_setting_or_input_is_another_job(run, tmp_path):
    run()
    with pytest.raises(geochange.OutputError, match="--overwrite"):
        run(keys={"context.beta": 2})
    os.utime(tmp_path / "after.tif", (0, 0))
    with pytest.raises(geochange.OutputError, match="--overwrite"):
        run()


@pytest.mark.parametrize("key", SIDES)
def test_a_missing_output_is_added_beside_the_untouched_mask(run, tmp_path, key):
    run()
    written, side = stamps(tmp_path / "out"), {key: SIDES[key]}
    assert [run(**side).status for _ in range(2)] == ["done", "up_to_date"]
    assert stamps(tmp_path / "out").items() - written.items() == {(SIDES[key], stamps(tmp_path / "out")[SIDES[key]])}


@pytest.mark.parametrize("key", SIDES)
def test_an_output_left_by_an_earlier_job_is_not_passed_off_as_this_one_s(run, tmp_path, key):
    run(keys={"bands": 1}, **(side := {key: SIDES[key]}))
    run(overwrite=True)
    with pytest.raises(geochange.OutputError, match=f"{SIDES[key]} already exists"):
        run(**side)
    assert [run(overwrite=True, **side).status for _ in range(2)] == ["done", "up_to_date"]


@pytest.mark.parametrize(
    ("key", "name"),
    [("report", "r.html"), ("summary", "s.json"), ("polygons", "p.gpkg"), ("polygons", "p.geojson")]
    + [("plot", f"fit.{ending}") for ending in ("png", "svg", "pdf", "jpg")],
)
def test_an_output_that_a_later_job_replaced_is_not_up_to_date(run, tmp_path, key, name):
    assert [run(**{key: name}).status for _ in range(2)] == ["done", "up_to_date"]
    run(True, {"bands": 1}, mask="other.tif", **{key: name})
    with pytest.raises(geochange.OutputError, match=f"{name} already exists"):
        run(**{key: name})
    path = tmp_path / "out" / name
    if path.suffix in (".png", ".jpg"):
        with Image.open(path) as picture:
            picture.verify()
    elif path.suffix == ".svg":
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
    elif path.suffix == ".geojson":
        assert len(json.loads(path.read_text())["features"]) == pyogrio.read_info(path)["features"] > 0


def add_fieldwork(package):
    point = shapely.to_wkb([shapely.Point(1, 2)])
    pyogrio.raw.write(package, point, [], [], layer="fieldwork", crs=scenes.CRS, geometry_type="Point")


def test_replacing_the_polygons_keeps_the_other_layers_of_a_geopackage(run, tmp_path):
    run(polygons="p.gpkg")
    add_fieldwork(package := tmp_path / "out/p.gpkg")
    assert run(polygons="p.gpkg").status == "up_to_date"
    with closing(sqlite3.connect(package)) as gis:  # which keeps its edits in the write-ahead log while it is open
        gis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE remarks AS SELECT CAST('visited' AS TEXT);")
        summary = run(True, {"min_area_m2": 30_000}, polygons="p.gpkg")
    assert pyogrio.read_info(package, "fieldwork")["features"] == 1
    assert pyogrio.raw.read(package, layer="remarks")[3][0].tolist() == ["visited"]
    assert pyogrio.raw.read(package, layer="change")[3][0].sum() == pytest.approx(summary.changed_area_m2)


@pytest.mark.parametrize("name", ["change", "Change"])
def test_the_analyst_s_own_layer_of_that_name_is_never_replaced(run, tmp_path, name):
    (package := tmp_path / "out/p.gpkg").parent.mkdir()
    pyogrio.raw.write(package, None, [np.array([7])], ["mine"], layer=name)
    with pytest.raises(geochange.OutputError, match=f"a layer named {name} that geochange did not write"):
        run(True, polygons="p.gpkg")
    assert pyogrio.raw.read(package, layer=name)[3][0].tolist() == [7]


def test_a_geopackage_that_is_edited_during_the_run_is_not_replaced(run, tmp_path, monkeypatch):
    run(polygons="p.gpkg")
    monkeypatch.setattr(job, "mark", lambda *_: add_fieldwork(tmp_path / "out/p.gpkg"))
    with pytest.raises(geochange.OutputError, match="edited during the run"):
        run(True, {"bands": 1}, polygons="p.gpkg")
    assert pyogrio.read_info(tmp_path / "out/p.gpkg", "fieldwork")["features"] == 1


def test_a_raster_that_a_later_job_replaced_is_not_up_to_date(run):
    run(probability="p.tif")
    run(True, {"bands": 1}, mask="other.tif", probability="p.tif")
    with pytest.raises(geochange.OutputError, match=r"p\.tif already exists"):
        run(probability="p.tif")


def test_one_raster_is_not_taken_for_another_of_the_same_job(run):
    run(probability="p.tif")
    for outputs in ({"mask": "p.tif"}, {"difference": "p.tif"}):
        with pytest.raises(geochange.OutputError, match=r"p\.tif already exists"):
            run(**outputs)


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("mask", "m.png"),
        ("mask", "m"),
        ("delta", "d.nc"),
        ("plot", "fit.txt"),
        ("report", "r.pdf"),
        ("summary", "s.csv"),
    ],
)
def test_a_name_that_belies_the_format_is_refused_before_any_work(run, monkeypatch, key, name):
    forbid_work(monkeypatch)
    with pytest.raises(geochange.OutputError, match=f"{name}: the {key} is"):
        run(**{key: name})


def test_lack_of_space_is_found_before_any_work(run, monkeypatch, tmp_path):
    usage = shutil.disk_usage(tmp_path)._replace(free=160 * 200 * 4 * 4)  # a delta without its overviews
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert run(difference="d.tif").status == "done"
    forbid_work(monkeypatch)
    with pytest.raises(geochange.OutputError, match=r"delta\.tif.*free"):
        run(delta="delta.tif")


def test_where_no_changed_pixel_is_left_the_summary_says_why(run, tmp_path):
    summary = run(keys={"min_area_m2": 1e7}, summary="s.json")
    assert (summary.verdict, summary.changed_area_m2) == ("change", 0)
    assert summary.statement == "No pixel is mapped as changed. 100% of the area could be seen."
    assert "No changed region of 10,000,000 m²" in summary.reason
    assert json.loads((tmp_path / "out/s.json").read_text()) == summary.as_dict()

    truth = scenes.optical().truth
    top, left = np.argwhere(~np.lib.stride_tricks.sliding_window_view(truth, (30, 30)).any((2, 3)))[0] + 5
    (west, north), (east, south) = scenes.TRANSFORM @ (left, top), scenes.TRANSFORM @ (left + 20, top + 20)
    summary = run(keys={"aoi": {"bounds": [west, south, east, north], "crs": scenes.CRS}}, mask="quiet.tif")
    assert summary.pixels == {"unchanged": 400, "changed": 0, "nodata": 0}
    assert summary.verdict == "no_change" or "lies in the area of interest" in summary.reason


def test_a_crs_that_geotiff_cannot_hold_is_refused_before_any_work(tmp_path, monkeypatch):
    pole = "+proj=ob_tran +o_proj=longlat +o_lat_p=39 +o_lon_p=0 +lon_0=18 +datum=WGS84"
    paths = scenes.write_pair(tmp_path, *scenes.optical()[:2], crs=pole, transform=Affine.scale(0.01, -0.01))
    monkeypatch.setattr(job, "measure", None)
    pipeline = build_pipeline({"before": paths[0], "after": paths[1], "output": {"mask": tmp_path / "m.tif"}})
    with pytest.raises(geochange.GeochangeError, match="cannot hold the inputs' coordinate system"):
        run_pipeline(pipeline, Observer(), overwrite=False)
    assert not (tmp_path / "m.tif").exists()
