"""Monitoring, on simulated series in which the place and the day of each change are known."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio.warp
import scenes
import shapely.geometry
import xarray as xr
from clusters import local_cluster
from scenes import CRS, TRANSFORM, kappa, read, write

import geochange
from geochange.errors import GeochangeError

NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
SHAPE = 64, 80
DAYS = np.arange("2022-01-10", "2024-12-31", 30, dtype="datetime64[D]")
SINCE = "2024-01-01"
SUMMER, WINTER = np.array([[250, 450, 250, 3600, 1600, 700], [400, 550, 650, 2000, 2000, 1200]])[..., None, None]
SOIL, ASH, WATER, SNOW, CLOUD = np.array(
    [
        [700, 1000, 1400, 2000, 3200, 2600],
        [350, 420, 480, 800, 1700, 1900],
        [400, 550, 400, 200, 80, 60],
        [8000, 8000, 7800, 7000, 700, 500],
        [6000, 5900, 5800, 6000, 4500, 3500],
    ]
)[..., None, None]
EVENTS = (28, np.s_[8:28, 8:30]), (31, np.s_[36:56, 40:70])


def number(day):
    return int(str(day).replace("-", ""))


def true_dates(shape=SHAPE):
    dates = np.zeros(shape, np.int32)
    for time, place in EVENTS:
        dates[place] = number(DAYS[time])
    return dates


def forest(becomes=SOIL):
    """(time, band, row, col) of a forest that sheds its leaves, with a cloud that no layer masks in its history."""
    rng = np.random.default_rng(0)
    leaves = (1 - np.cos(2 * np.pi * DAYS.astype(float) / 365.25))[:, None, None, None] / 2
    stack = (WINTER + leaves * (SUMMER - WINTER)) * (1 + 0.05 * scenes.texture(rng, SHAPE, 2))
    for time, place in EVENTS if becomes is not None else ():
        stack[time:, :, *place] = becomes
    stack[7, :, :40] = CLOUD
    return (stack + rng.normal(0, 20, stack.shape)).clip(1).astype("uint16")


def radar(shape=SHAPE, fall=4):
    rng = np.random.default_rng(0)
    power = np.tile(0.1 * np.exp(0.4 * scenes.texture(rng, shape, 3)), (len(DAYS), 1, 1, 1))
    for time, place in EVENTS:
        power[time:, :, *place] /= 10 ** (fall / 10)
    return (power * rng.gamma(5, 1 / 5, power.shape)).astype("float32")


def cube(stack):
    coords = {"time": DAYS.astype("datetime64[ns]"), "band": list(NAMES[: stack.shape[1]])}
    return xr.DataArray(stack, coords, ("time", "band", "y", "x"))


def saved(folder, stack, **profile):
    for day, scene in zip(DAYS, stack, strict=True):
        write(folder / "scenes" / f"{day}.tif", scene, names=NAMES if len(scene) > 1 else None, **profile)
    return str(folder / "scenes/*.tif")


@pytest.mark.parametrize(
    ("becomes", "keys"),
    [
        (SOIL, {}),
        (SOIL, {"target": "vegetation_loss"}),
        (SOIL, {"difference": {"index": "ndvi", "direction": "decrease"}}),
        (SOIL, {"target": "vegetation_loss", "decision": {"delta": -0.3}}),
        (ASH, {"target": "burn"}),
        (WATER, {"target": "flood"}),
        (CLOUD, {}),  # a white roof, which stays
    ],
)
def test_each_change_is_found_on_its_day_and_the_seasons_are_not(becomes, keys):
    result, dates = geochange.monitor(cube(forest(becomes)), SINCE, **keys), true_dates()
    assert kappa(result.mask, dates > 0) > 0.9
    assert (result.date.values == dates)[dates > 0].mean() > 0.95
    np.testing.assert_array_equal(result.date > 0, result.mask == 1)


def test_odd_scenes_snow_and_other_kinds_of_change_are_no_change():
    stack = forest(None)
    stack[24:27], stack[29:31, :, :30], stack[32:35, :, 30:] = SNOW, SOIL, CLOUD
    assert geochange.monitor(cube(stack), SINCE).verdict == "no_change"
    assert geochange.monitor(cube(stack), SINCE, find_clouds=False).verdict == "change"
    assert geochange.monitor(cube(forest()), SINCE, target="flood").verdict == "no_change"
    assert geochange.monitor(cube(forest()), SINCE, str(DAYS[29])).verdict == "no_change"
    speckled = radar(fall=0)
    speckled[30, :, :30] /= 30
    assert geochange.monitor(cube(speckled), SINCE, sar="power").verdict == "no_change"


def test_a_wet_season_is_no_change_and_hides_none():
    cleared, quiet = radar(fall=2), radar(fall=0)
    for stack in (cleared, quiet):
        stack[27:33] *= 10 ** (-1.2 / 10)
    assert kappa(geochange.monitor(cube(cleared), SINCE, sar="power").mask, true_dates() > 0) > 0.85
    assert geochange.monitor(cube(quiet), SINCE, sar="power").verdict == "no_change"
    assert geochange.monitor(cube(quiet), SINCE, sar="power", normalize="none").verdict == "change"


def test_a_clip_that_changed_all_over_is_not_taken_for_weather():
    assert geochange.monitor(cube(forest()[..., *EVENTS[0][1]]), SINCE).mask.values.all()
    assert geochange.monitor(cube(radar()[..., *EVENTS[0][1]]), SINCE, sar="power").mask.values.mean() > 0.95


def test_ground_that_was_cleared_before_since_did_not_change_after_it():
    stack = forest()
    stack[21:, :, 40:60, 4:24] = SOIL
    assert kappa(geochange.monitor(cube(stack), SINCE).mask, true_dates() > 0) > 0.9


def test_a_change_is_dated_by_its_start_and_not_by_its_peak():
    stack = forest(None)
    stack[26:, :, :20], stack[33:, :, :20] = 0.6 * stack[26:, :, :20] + 0.4 * SOIL, SOIL
    assert (geochange.monitor(cube(stack), SINCE).date.values[:20] == number(DAYS[26])).mean() > 0.9


@pytest.mark.parametrize(("earlier", "scale"), [(365, 1), (731, 1e-4)])
def test_the_offset_that_sentinel_2_gained_in_2022_is_no_change(earlier, scale):
    days, since = DAYS - earlier, str(np.datetime64(SINCE) - earlier)
    stack = forest() + 1000 * (days >= np.datetime64("2022-01-25"))[:, None, None, None]
    result = geochange.monitor(cube(stack * scale).assign_coords(time=days), since, target="vegetation_loss")
    assert kappa(result.mask, true_dates() > 0) > 0.9
    assert any("offset" in note for note in result.summary.notes)
    plain = geochange.monitor(cube(forest() * scale).assign_coords(time=days), since)
    assert not any("offset" in note for note in plain.summary.notes)


def test_a_history_that_is_cloudy_half_the_time_needs_no_cloud_layer():
    stack = forest()
    stack[:24:2] = CLOUD * np.linspace(0.6, 1, 12)[:, None, None, None]
    assert kappa(geochange.monitor(cube(stack), SINCE, target="vegetation_loss").mask, true_dates() > 0) > 0.9


def test_delta_is_what_was_seen_less_what_the_season_expects():
    result = geochange.monitor(cube(radar()), SINCE, sar="power", target="vegetation_loss")
    assert np.median(result.delta.values[0][true_dates() > 0]) == pytest.approx(-4, abs=0.7)
    burn = geochange.monitor(cube(forest(ASH)), SINCE, target="burn")
    nbr = [((x[3] - x[5]) / (x[3] + x[5])).item() for x in (ASH, SUMMER)]
    assert np.median(burn.delta.values[0][EVENTS[0][1]]) == pytest.approx(nbr[0] - nbr[1], abs=0.1)
    assert max(burn.summary.classes, key=lambda found: found["pixels"])["name"] == "high"


def test_masked_views_are_passed_over_and_every_output_agrees(tmp_path):
    pattern, clouds = saved(tmp_path, forest()), np.zeros((len(DAYS), *SHAPE), "uint8")
    clouds[28, :18], clouds[24:, 60:], clouds[4:, :4] = 1, 1, 1
    for day, layer in zip(DAYS, clouds, strict=True):
        write(tmp_path / f"clouds/{day}.tif", layer)
    source = {"path": pattern, "mask": {"path": f"{tmp_path}/clouds/{{stem}}.tif", "values": [1], "buffer": 0}}
    endings = dict.fromkeys(["mask", "date", "classes", "delta"], "tif") | {"areas": "csv", "report": "html"}
    output = {key: tmp_path / f"{key}.{ending}" for key, ending in (endings | {"polygons": "gpkg"}).items()}
    result = geochange.monitor(source, SINCE, output=output, min_area_m2=500 * TRANSFORM.a**2)
    dates = read(output["date"])
    assert dates.dtype == np.int32
    assert (dates[:4] == -1).all()
    assert (dates[60:] == -1).all()
    assert result.summary.nodata_by_cause["cloud"] == 8 * SHAPE[1]
    assert not dates[4:30].any()  # too small
    np.testing.assert_array_equal(dates > 0, read(output["mask"]) == 1)
    rows = csv.DictReader(output["areas"].read_text(encoding="utf-8-sig").splitlines())
    changed = sum(float(row["area_m2"]) for row in rows if row["class"] not in ("unchanged", "unseen"))
    assert changed == pytest.approx((dates > 0).sum() * TRANSFORM.a**2, rel=0.01)
    page = output["report"].read_text(encoding="utf-8")
    assert "Changed area over time" in page
    assert "The history of a few pixels" in page
    every = geochange.monitor(source, SINCE).date.values
    assert (every[12, 20], every[22, 20]) == (number(DAYS[29]), number(DAYS[28]))


def test_examples_and_exclusions_choose_among_the_changes(tmp_path):
    stack = forest()
    stack[31:, :, *EVENTS[1][1]] = WATER
    pattern, clicks = saved(tmp_path, stack), [(12, 12, 1), (22, 25, 1), (40, 45, 0), (50, 55, 0), (45, 65, 0)]
    rows = ["{},{},{}".format(*TRANSFORM @ (col + 0.5, row + 0.5), label) for row, col, label in clicks]
    (tmp_path / "clicks.csv").write_text("\n".join(["x,y,reference", *rows]))
    steep = write(tmp_path / "slope.tif", (np.indices(SHAPE)[1] > 75).astype("uint8"))
    output = {"mask": tmp_path / "m.tif", "date": tmp_path / "d.tif", "report": tmp_path / "r.html"}
    exclude = {"path": steep, "above": 0}
    geochange.monitor(pattern, SINCE, examples=tmp_path / "clicks.csv", exclude=exclude, output=output)
    dates = read(output["date"])
    assert (dates[EVENTS[0][1]] == number(DAYS[28])).mean() > 0.9
    assert (dates[EVENTS[1][1]] > 0).mean() < 0.1
    assert (dates[:, 76:] == -1).all()


def test_neighbouring_tiles_of_one_day_are_one_view(tmp_path):
    stack = forest()
    for name, left in (("west", 0), ("east", 30)):
        saved(tmp_path / name, stack[..., left : left + 50], transform=TRANSFORM @ TRANSFORM.translation(left, 0))
    joined = geochange.monitor(str(tmp_path / "*/scenes/*.tif"), SINCE)
    np.testing.assert_array_equal(joined.date.values, geochange.monitor(cube(stack), SINCE).date.values)


@pytest.mark.usefixtures("narrow_cells")
def test_chunks_and_clusters_give_the_same_bits_and_tiles_leave_no_seam(tmp_path):
    stack = np.roll(radar((60, 1100)), 1000, axis=-1)  # one change crosses the edge of a tile
    pattern, keys = saved(tmp_path, stack, tiled=True), {"sar": "power", "target": "vegetation_loss"}
    here = geochange.monitor(pattern, SINCE, **keys)
    assert kappa(here.mask, np.roll(true_dates((60, 1100)), 1000, axis=-1) > 0) > 0.9
    # Anomalies are learnt from a sample, which differs between a scene and its clip.
    whole, inside = (geochange.monitor(s, SINCE, normalize="none", **keys) for s in (pattern, cube(stack[..., 900:])))
    assert np.median(abs(inside.delta.values[0, :, 123:125] - whole.delta.values[0, :, 1023:1025])) < 0.01
    output = {key: tmp_path / f"{key}.tif" for key in ("mask", "date", "difference")}
    with local_cluster(1, threads=2) as cluster:
        compute = {"scheduler": cluster.scheduler_address, "chunk": 100}
        geochange.monitor(pattern, SINCE, compute=compute, output=output, **keys)
    for key, path in output.items():
        np.testing.assert_array_equal(read(path), getattr(here, key))


def test_the_page_s_command_goes_from_an_outline_and_dates_to_a_dated_map(tmp_path):
    saved(tmp_path, forest())
    west, north = TRANSFORM.c, TRANSFORM.f
    box = rasterio.warp.transform_bounds(
        CRS, "EPSG:4326", west, north + 64 * TRANSFORM.e, west + 80 * TRANSFORM.a, north
    )
    outline = shapely.geometry.mapping(shapely.box(*box))
    shared = {"type": "Feature", "stac_version": "1.1.0", "bbox": box, "geometry": outline, "links": []}
    image = {"type": "image/tiff; application=geotiff", "bands": [{"name": name} for name in NAMES]}
    items = [
        shared
        | {"id": str(day), "collection": "sentinel-2-c1-l2a", "properties": {"datetime": f"{day}T10:00:00Z"}}
        | {"assets": {"image": image | {"href": str(tmp_path / f"scenes/{day}.tif")}}}
        for day in DAYS
    ]
    (tmp_path / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    (tmp_path / "forest.geojson").write_text(json.dumps(outline))
    page = (Path(__file__).parents[2] / "docs/monitoring.md").read_text(encoding="utf-8")
    command = re.search(r"geochange (monitor 2022.*)\\\n(.*)", page).expand(r"\1\2")
    command = command.replace("earth-search", "items.json").replace(".gpkg", ".geojson")
    subprocess.run([sys.executable, "-m", "geochange", *shlex.split(command)], cwd=tmp_path, check=True)
    assert (read(tmp_path / "when.tif") == true_dates()).mean() > 0.95


def test_a_batch_is_up_to_date_until_a_scene_is_added(tmp_path):
    saved(tmp_path, stack := forest())
    (tmp_path / "p.yaml").write_text(
        "scenes: scenes/*.tif\nsince: 2024-01-01\nfit: shared\noutput: {mask: '{name}.tif', date: '{name}_date.tif'}\n"
        "pairs: [{name: year}, {name: summer, until: 2024-08-01}]\n"
    )
    assert [job.status for job in geochange.run(tmp_path / "p.yaml")] == ["done"] * 2
    assert (read(tmp_path / "year_date.tif") == true_dates()).mean() > 0.95
    assert not read(tmp_path / "summer_date.tif")[EVENTS[1][1]].any()
    assert [job.status for job in geochange.run(tmp_path / "p.yaml")] == ["up_to_date"] * 2
    write(tmp_path / "scenes/2025-01-20.tif", stack[-1], names=NAMES)
    assert geochange.run(tmp_path / "p.yaml", overwrite=True)[0].status == "done"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"since": "2022-04-01"}, "history is too short.*6 days before 2022-04-01, and has 3"),
        ({"since": "2022-06-20"}, "too short to know the seasons"),
        ({"since": "2024-11-20"}, "must last for 3 scenes"),
        ({}, "since: is required"),
        ({"since": SINCE, "until": "2023-01-01"}, "lies before since"),
        ({"since": "2024-01-01/2024-02-01"}, "should be one day"),
        ({"since": SINCE, "composite": "mean"}, "do not apply"),
    ],
)
def test_what_cannot_be_monitored_is_refused(keys, words):
    with pytest.raises(GeochangeError, match=words):
        geochange.monitor(cube(forest()), **keys)


def test_dates_need_a_series_and_a_series_needs_dates(tmp_path):
    pattern = saved(tmp_path, stack := forest())
    write(tmp_path / "scenes/extra.tif", stack[0], names=NAMES)
    with pytest.raises(GeochangeError, match=r"extra\.tif has no date"):
        geochange.monitor(pattern, SINCE)
    with pytest.raises(GeochangeError, match="needs a series"):
        geochange.detect(stack[0], stack[-1], output={"mask": tmp_path / "m.tif", "date": tmp_path / "d.tif"})
