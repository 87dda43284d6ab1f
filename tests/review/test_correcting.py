"""The map that the server shows, against the one that a run writes, and what it keeps of the user's work."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
import scenes
from asking import Client, Refused, decoded, review
from jobs import PIPELINE, radar_series, two_changes
from scenes import TRANSFORM, read

import geochange
from geochange.errors import GeochangeError
from geochange.review import draft, ground
from geochange.workflow.demo import write_demo

SERIES = {
    "monitor": "scenes: s/*.tif\nsince: 2024-06-01",
    "composites": "before: s/2023-*.tif\nafter: s/2024-1*.tif",
}


def job_of(kind, folder):
    if kind in SERIES:
        return radar_series(folder, SERIES[kind])
    if kind == "target":
        keys = "target: burn\nmin_area_m2: 5000\noutput: {mask: out/change.tif}"
        write_demo(folder).write_text(
            "before: before.tif\nafter: {path: after.tif, mask: {path: after_scl.tif, kind: sentinel2_scl}}\n" + keys
        )
        return folder / "pipeline.yaml"
    if kind == "plain":
        return two_changes(folder, crs=None, transform=None)
    if kind == "difference":
        scenes.write(folder / "d.tif", (scenes.optical().truth + scenes.optical().before[0] / 2000).astype("float32"))
        return two_changes(folder, text="image: d.tif\noutput: {mask: out/change.tif}")
    return two_changes(folder, text=PIPELINE + "aoi: [500100, 4998420, 501900, 4999900]\n" * (kind == "aoi"))


@pytest.mark.parametrize("kind", ["pair", "plain", "aoi", "difference", "target", *SERIES])
def test_a_run_gives_the_map_that_was_shown(tmp_path, kind):
    job, written = job_of(kind, tmp_path), tmp_path / "out/change.tif"
    with review(job) as page:
        page.settled()
        geochange.run(job)
        assert np.array_equal(automatic := page.mask(), read(written))
        page.click(30, 40, False)
        page.click(70, 10, True)
        page.tell("add", corners=[[50.2, 22], [70, 25.5], [60, 40]], changed=False)
        area, shown = page.settled()["map"]["area"], page.mask()
        assert not page.save()["failed"]
        assert decoded(page.picture("date", date=0, mix=0)).std() > 10
    assert (shown != automatic).any()
    assert np.array_equal(shown, read(written))
    summary = geochange.run(job)
    assert (summary.status, summary.examples["changed"], summary.examples["unchanged"]) == ("up_to_date", 1, 2)
    assert area == (summary.changed_area_m2 or summary.pixels["changed"])


def test_a_large_scene_is_shown_before_it_is_counted_and_exactly_after(tmp_path, monkeypatch):
    monkeypatch.setattr(draft, "SMALL_PIXELS", 0)
    monkeypatch.setattr(ground, "_OVERVIEW_PIXELS", 100_000)
    may_count, settle = threading.Event(), draft.Draft.settle
    monkeypatch.setattr(draft.Draft, "settle", lambda *given: may_count.wait(120) and settle(*given))
    job = two_changes(tmp_path, (600, 1100), PIPELINE + "min_area_m2: 900\n")
    (tmp_path / "job.yaml.review.json").write_text(
        json.dumps([{"action": "add", "mark": ["POINT ({} {})".format(*TRANSFORM @ (140.5, 110.5)), False]}])
    )
    part, view = np.s_[10:540, 100:700], {"top": 10, "left": 100, "bottom": 540, "right": 700}
    with review(job) as page:
        assert page.until(lambda state: state["map"])["map"]["area"] is None
        early = page.mask(**view)
        may_count.set()
        page.settled()
        step = page.scene["overviewStep"]
        late, coarse, near = page.mask(**view), page.mask(step=step), page.mask(step=2)
        dates = [decoded(page.picture("date", date=1, mix=0, step=one, bottom=300, right=300)) for one in (1, step)]
        page.save()
    written = read(tmp_path / "out/change.tif")
    assert step == 3 and np.array_equal(dates[0][::step, ::step], dates[1])
    assert np.array_equal(late, written[part]) and np.array_equal(near, written[::2, ::2])
    assert (early == late).mean() > 0.995 and (coarse == written[::step, ::step]).mean() > 0.995
    assert (coarse == 1).any()


def test_a_threshold_is_saved_and_the_first_example_returns_it_to_the_fit(tmp_path):
    with review(job := two_changes(tmp_path)) as page:
        chart = page.settled()["map"]["chart"]
        stop = next(at for at, share in enumerate(chart["above"]) if share < 0.4)
        page.tell("threshold", threshold=chart["stops"][stop])
        page.settled()
        shown = page.mask()
        page.save()
        assert np.array_equal(shown, read(tmp_path / "out/change.tif"))
        assert job.read_text() == PIPELINE + f"decision: {{threshold: {chart['stops'][stop]}}}\n"
        with pytest.raises(Refused, match="under the noise"):
            page.tell("threshold", threshold=0.5)
        assert not page.click(30, 40, True)["overruled"]
        page.save()
    assert not geochange.run(job).overruled


def test_a_killed_server_loses_no_click(tmp_path):
    job = two_changes(tmp_path)
    command = [sys.executable, "-m", "geochange", "review", job, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = Client(server.stdout.readline().strip())
            page.click(30, 40, True)
            marks = page.click(100, 120, False)["marks"]
        finally:
            server.kill()
    assert job.read_text() == PIPELINE
    with review(job) as page:
        assert page.settled()["marks"] == marks and len(marks) == 2
        assert page.tell("undo")["marks"] == marks[:1]
        page.tell("undo")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["after.tif", "before.tif", "job.yaml"]


def test_the_user_s_own_examples_are_shown_and_never_written(tmp_path):
    rows = ["{},{},{},mine".format(*TRANSFORM @ place, label) for place, label in (((40, 30), 1), ((120, 100), 0))]
    (own := tmp_path / "mine.csv").write_text(text := "\n".join(["x,y,reference,note", *rows]))
    (taken := tmp_path / "job.examples.gpkg").write_text("another job's")
    job = two_changes(tmp_path, text=PIPELINE + "examples: mine.csv  # by hand\n")
    with review(job) as page:
        page.save()
        assert "mine.csv" in job.read_text()
        assert np.array_equal(page.mask(), read(tmp_path / "out/change.tif"))
        first, _ = page.settled()["marks"]
        for row in (110, 120):
            page.click(row, 150, False)
            page.save()
        page.tell("remove", text=first["text"])
        page.save()
    assert (own.read_text(), taken.read_text()) == (text, "another job's")
    assert job.read_text() == PIPELINE + 'examples: "job-2.examples.gpkg"  # by hand\n'
    assert pyogrio.raw.read(tmp_path / "job-2.examples.gpkg")[3][0].tolist() == ["unchanged"] * 3


def test_polygons_in_another_crs_give_the_page_the_map_of_a_run(tmp_path):
    rings = [[(115, 95), (163, 95), (163, 127), (115, 127), (115, 95)], [(-90, 5), (-50, 5), (-50, 9), (-90, 5)]]
    shapes = [{"type": "Polygon", "coordinates": [[TRANSFORM @ corner for corner in ring]]} for ring in rings]
    shapes = rasterio.warp.transform_geom(scenes.CRS, "EPSG:4326", shapes)
    features = [{"type": "Feature", "properties": {"reference": "no"}, "geometry": shape} for shape in shapes]
    (tmp_path / "e.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    geochange.run(job := two_changes(tmp_path, text=PIPELINE + "examples: e.geojson\n"))
    with review(job) as page:
        assert len(page.settled()["marks"]) == 1
        assert np.array_equal(page.mask(), read(tmp_path / "out/change.tif"))


def test_a_mask_is_reviewed_from_its_tags_and_gets_a_pipeline(tmp_path):
    job = two_changes(tmp_path, text=PIPELINE + "  classes: out/kinds.tif\n  summary: out/s.json\nbands: [red, nir]\n")
    geochange.run(job)
    mask, (theirs, summary) = tmp_path / "out/change.tif", (tmp_path / "out" / n for n in ("change.yaml", "s.json"))
    for path in (theirs, summary):
        path.write_text("since replaced")
    for col in (120, 150):
        with review(mask) as page:
            page.click(110, col, False)
            assert Path(page.save()["pipeline"]).name == "change-2.yaml"
            assert np.array_equal(page.mask(), read(mask))
    assert theirs.read_text() == summary.read_text() == "since replaced"
    again = geochange.run(tmp_path / "out/change-2.yaml")
    assert (again.status, again.examples["unchanged"], again.bands) == ("up_to_date", 2, ["red", "nir"])
    assert again.outputs.keys() == {"mask", "classes"}
    for name, message in (("out/kinds.tif", "Review its mask"), ("before.tif", "how it was made")):
        with pytest.raises(GeochangeError, match=message), review(tmp_path / name):
            pass


def test_a_mask_of_the_first_release_opens(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "data/release_0_1_0", tmp_path, dirs_exist_ok=True)
    with rasterio.open(tmp_path / "change.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as mask:
        settings = json.loads(mask.tags()["GEOCHANGE_SETTINGS"])
        for date in ("before", "after"):  # they were elsewhere when it was made
            settings[date]["path"] = str(tmp_path / f"{date}.tif")
        mask.update_tags(GEOCHANGE_SETTINGS=json.dumps(settings))
    with review(tmp_path / "change.tif") as page:
        page.settled()
        assert scenes.kappa(page.mask(), read(tmp_path / "change.tif") == 1) > 0.7


def test_save_replaces_neither_a_foreign_file_nor_an_edited_pipeline(tmp_path):
    job, foreign = two_changes(tmp_path), scenes.write(tmp_path / "out/change.tif", np.full((4, 4), 7, "uint8"))
    with review(job) as page:
        outcome = page.save()
        assert outcome["failed"] and "--overwrite" in outcome["statement"] and (read(foreign) == 7).all()
        page.click(30, 40, True)
        job.write_text(PIPELINE + "bands: 1\n")
        with pytest.raises(Refused, match="was edited"):
            page.save()
    with review(job, overwrite=True) as page:
        assert not page.save()["failed"] and len(page.settled()["marks"]) == 1


def test_save_never_writes_a_pipeline_that_cannot_run(tmp_path):
    with review(job := two_changes(tmp_path)) as page:
        page.click(30, 40, True)
    job.write_text(text := PIPELINE + "preset: bruzzone2000\n")
    with review(job) as page, pytest.raises(Refused, match=r"Nothing was saved.*preset"):
        page.save()
    assert job.read_text() == text and not list(tmp_path.glob("*.gpkg"))


def test_a_refused_pair_opens_and_an_example_settles_it(tmp_path):
    before, after, _ = scenes.radar(changed=0)
    job = two_changes(tmp_path, text=PIPELINE + "sar: power\n")
    scenes.write_pair(tmp_path, before, after / 10)
    with review(job) as page:
        assert "examples" in page.settled()["refusal"]
        page.click(*page.ask("suggestions")[0], True)
        page.save()
        assert (page.mask() == 1).mean() > 0.95
        assert np.array_equal(page.mask(), read(tmp_path / "out/change.tif"))


def test_useless_clicks_are_named_or_refused(tmp_path):
    with review(two_changes(tmp_path)) as page:
        page.click(157, 40, True)
        page.click(30, 40, False)
        page.click(30, 40, True)
        assert [(mark["changed"], mark["skipped"]) for mark in page.settled()["marks"]] == [
            (True, "on unseen ground"),
            (True, None),
        ]
        for corners, message in (([[-3, 5]], "off the map"), ([[1, 1], [5, 5]], "no area"), ([], "malformed")):
            with pytest.raises(Refused, match=message):
                page.tell("add", corners=corners, changed=True)
    fixed = two_changes(tmp_path / "b", text=PIPELINE + "preset: bruzzone2000\n")
    with review(fixed) as page, pytest.raises(Refused, match="fixed rule"):
        page.click(30, 40, True)


@pytest.mark.parametrize("kind", SERIES)
def test_a_pixel_of_a_series_has_its_history(tmp_path, kind):
    with review(radar_series(tmp_path, SERIES[kind])) as page:
        history = page.ask("pixel", row=30, col=40)["history"]
    days = np.array(history["days"]).astype(int).astype("datetime64[D]")
    assert len(days) == (20 if kind == "monitor" else 11)
    stored = [read(tmp_path / f"s/{day}.tif")[30, 40] for day in days]
    assert history["values"] == pytest.approx(10 * np.log10(stored), abs=1e-4)
