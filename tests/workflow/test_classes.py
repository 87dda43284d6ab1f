"""The class map: kinds of change, breaks of delta, and all that is made from it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import scenes
from clusters import local_cluster

import geochange
from geochange.errors import PipelineError

BANDS = "blue", "green", "red", "nir", "swir1", "swir2"
COVERS = {
    "grass": (400, 750, 500, 3600, 2000, 950),
    "soil": (1000, 1400, 1800, 2500, 3200, 2500),
    "char": (420, 500, 600, 900, 1500, 1600),
    "water": (550, 650, 420, 220, 100, 70),
    "concrete": (2000, 2400, 2800, 3600, 4200, 3600),
}
EVENTS = {
    "burn": ("grass", "char"),
    "vegetation_loss": ("grass", "soil"),
    "vegetation_gain": ("soil", "grass"),
    "water_gain": ("grass", "water"),
    "water_loss": ("water", "soil"),
    "brighter": ("soil", "concrete"),
    "darker": ("concrete", "soil"),
    "permanent_water": ("water", "water"),
}
PLACES = {name: np.s_[235:275, 15 + 70 * n : 55 + 70 * n] for n, name in enumerate(EVENTS)}
UNITS = {
    "fraction": lambda date: (date / 1e4).astype("float32"),
    "ten thousand": lambda date: date.astype("uint16"),
    "byte": lambda date: (date / 22 + 1).astype("uint8"),
}
INDEX = {"difference": {"index": "nbr"}, "decision": {"delta": -0.1}}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def events(unit="ten thousand"):
    """Grass with a patch of each event, across the lines between cells."""
    rng, dates = np.random.default_rng(0), []
    relief = 1 + 0.05 * scenes.texture(rng, (300, 600), 2)
    for time in (0, 1):
        date = np.tile(np.array(COVERS["grass"], float)[:, None, None], (1, 300, 600))
        for name, covers in EVENTS.items():
            date[:, *PLACES[name]] = np.array(COVERS[covers[time]])[:, None, None]
        dates.append(UNITS[unit]((date * relief + rng.normal(0, 20, date.shape)).clip(1)))
    return scenes.write_pair(Path(), *dates, names=BANDS)


def named(result):
    return np.vectorize({0: "unchanged", 255: "unseen", **result.classes.attrs["classes"]}.get)(result.classes.values)


def graded():
    """A fire of every severity, and its plain delta of NBR."""
    before, after = map(scenes.read, events())
    share = np.linspace(0, 1, 300)[None, None, :]
    after[:, :120, :300] = before[:, :120, :300] * (1 - share) + np.array(COVERS["char"])[:, None, None] * share
    first, last = ((date[3] * 1.0 - date[5]) / (date[3] * 1.0 + date[5]) for date in (before, after))
    return scenes.write_pair(Path(), before, after, names=BANDS), last - first


@pytest.mark.parametrize("unit", UNITS)
def test_every_kind_is_named_in_any_unit(unit):
    names = named(geochange.detect(*events(unit), find_clouds=False))
    for kind in EVENTS.keys() - {"permanent_water"}:
        assert (names[PLACES[kind]] == kind).mean() > 0.9, kind


def test_bands_that_cannot_tell_give_brighter_and_darker():
    result = geochange.detect(*events(), bands="blue,green,red", find_clouds=False)
    assert list(result.classes.attrs["classes"].values()) == ["brighter", "darker"]
    assert (named(result)[PLACES["vegetation_gain"]] == "darker").mean() > 0.9


@pytest.mark.parametrize(("decibels", "kind"), [(-6, "darker"), (6, "brighter")])
@pytest.mark.usefixtures("narrow_cells")
def test_speckle_does_not_flip_the_kind(decibels, kind):
    scene = scenes.radar(shape=(300, 600), decibels=decibels, looks=2)
    result = geochange.detect(*scenes.write_pair(Path(), *scene[:2]), sar="power", compute={"chunk": 1})
    assert (named(result)[(result.mask.values == 1) & scene.truth] == kind).mean() > 0.995
    assert result.classes.equals(
        geochange.detect("before.tif", "after.tif", sar="power", compute={"chunk": 999}).classes
    )


def test_a_fixed_cut_reproduces_the_plain_severity_analysis():
    pair, delta = graded()
    result = geochange.detect(*pair, target="burn", decision={"delta": -0.1}, find_clouds=False)
    expected = np.digitize(-delta, [0.1, 0.27, 0.44, 0.66])
    assert (result.classes.values != expected).sum() <= 3  # float32 against float64, on a break
    assert [one["name"] for one in result.summary.classes] == ["low", "moderate_low", "moderate_high", "high"]
    own = geochange.detect(*pair, target="burn", classes={"breaks": -0.5, "names": "severe,mild"})
    assert np.array_equal(named(own) == "severe", (own.mask.values == 1) & (delta <= -0.5))


@pytest.mark.parametrize("unit", UNITS)
def test_a_flood_keeps_permanent_water_apart_and_unchanged(unit):
    result = geochange.detect(*events(unit), target="flood", find_clouds=False)
    names, lake = named(result), PLACES["permanent_water"]
    assert (names[PLACES["water_gain"]] == "flood").mean() > 0.9 and (names[lake] == "permanent_water").mean() > 0.99
    assert (names == "permanent_water").sum() <= names[lake].size and not result.mask[lake].any()
    assert result.areas["all"]["flood"] == result.summary.changed_area_m2


def test_permanent_water_in_speckled_radar():
    scene, lake = scenes.radar(shape=(300, 600), decibels=-12), np.s_[200:, 400:]
    for seed, date in enumerate(scene[:2]):
        date[0][lake] = 0.005 * np.random.default_rng(seed).gamma(5, 1 / 5, (100, 200))
    names = named(geochange.detect(*scenes.write_pair(Path(), *scene[:2]), sar="power", target="flood"))
    assert (names[lake] == "permanent_water").mean() > 0.97
    assert (names == "permanent_water").sum() < 1.02 * names[lake].size


def test_breaks_divide_the_changed_pixels_by_their_delta():
    pair, delta = graded()
    result = geochange.detect(*pair, **INDEX, classes={"breaks": "-0.44, -0.27"}, min_area_m2=2000)
    mask = result.mask.values
    assert (result.classes.values == np.where(mask == 1, np.digitize(delta, [-0.44, -0.27]) + 1, mask)).mean() > 0.9999
    assert [one["name"] for one in result.summary.classes] == ["below -0.44", "from -0.44 to -0.27", "above -0.27"]
    assert [one["pixels"] for one in result.summary.classes] == np.bincount(result.classes.values.ravel())[1:].tolist()
    assert sum(one["area_m2"] for one in result.summary.classes) == result.summary.changed_area_m2


@pytest.mark.parametrize(
    ("classes", "words"),
    [
        ({"breaks": [-0.27, -0.44]}, "must rise"),
        ({"breaks": [0], "names": ["one"]}, "make 2 classes"),
        ({"breaks": [0], "names": ["a", "Unseen"]}, "is taken"),
        ({"names": ["a", "b"]}, "classes.breaks: is required"),
        ({"breaks": [0]}, "6 bands are compared"),
    ],
)
def test_classes_that_make_no_sense_are_refused(classes, words):
    with pytest.raises(PipelineError, match=words):
        geochange.detect(*events(), classes=classes)


def test_polygons_take_the_class_that_covers_most_of_them():
    pair, _ = graded()
    geochange.detect(*pair, **INDEX, classes={"breaks": [-0.9, -0.2], "names": ["a", "b", "c"]}, min_area_m2=5e5).write(
        "m.tif", polygons="p.gpkg"
    )
    meta, _, _, fields = pyogrio.raw.read("p.gpkg")
    assert dict(zip(meta["fields"], fields, strict=True))["class"].tolist() == ["b"]


@pytest.mark.usefixtures("narrow_cells")
def test_a_cluster_gives_the_same_bits():
    ring = [[15, 45.1], [15.05, 45.12], [15.06, 45.16], [14.99, 45.14], [15, 45.1]]
    Path("zone.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    scenes.write("slope.tif", np.eye(3, 6, dtype="uint8"), transform=scenes.TRANSFORM @ scenes.TRANSFORM.scale(90))
    keys = {"zones": "zone.geojson", "exclude": {"path": "slope.tif", "values": 1}}

    def run(name, **compute):
        output = {"mask": f"{name}.tif", "classes": f"{name}_c.tif", "areas": f"{name}.csv"}
        geochange.detect("before.tif", "after.tif", **keys, output=output, compute=compute)
        return scenes.read(output["classes"]).tobytes(), Path(output["areas"]).read_text()

    events()
    with local_cluster(2) as cluster:
        assert run("there", scheduler=cluster.scheduler_address, chunk=1) == run("here")


def test_classes_can_be_added_to_a_finished_job():
    events()
    Path("p.yaml").write_text("before: before.tif\nafter: after.tif\noutput: {mask: m.tif, summary: s.json}")
    assert geochange.run("p.yaml").classes == []
    first, second = (geochange.run("p.yaml", set=["output.classes=c.tif", "output.areas=a.csv"]) for _ in range(2))
    assert (first.status, second.status) == ("done", "up_to_date")
    assert len(first.classes) == 7 and first.classes == second.classes


def test_the_style_follows_the_classes_unless_it_was_edited():
    def write(*names):
        output = {"mask": "m.tif", "classes": "c.tif"}
        geochange.detect(*pair, **INDEX, classes={"breaks": [-0.3], "names": names}, output=output, overwrite=True)
        return Path("c.qml").read_text(encoding="utf-8")

    pair = events()
    assert "first" in write("first", "b")
    Path("c.qml").write_text(mine := write("second", "b").replace('opacity="1"', 'opacity="0.5"'))
    assert "second" in mine and write("third", "b") == mine


def test_qgis_shows_the_names_and_colours():
    python = shutil.which("python3", path=os.defpath)
    if not python or subprocess.run([python, "-c", "import qgis"], capture_output=True).returncode:
        pytest.skip("QGIS is not installed")
    names = ['<b> & "schwer"', "légère"]
    geochange.detect(*graded()[0], **INDEX, classes={"breaks": [-0.3], "names": names}).write("m.tif", classes="c.tif")
    command = [python, Path(__file__).parents[1] / "outputs/render_in_qgis.py", "c.tif", "map.png"]
    headless = os.environ | {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": "profile"}
    legend = json.loads(subprocess.run(command, env=headless, capture_output=True, check=True, timeout=120).stdout)
    assert legend == ["Unchanged", *names, "Not seen"]
    with rasterio.open("c.tif") as file:
        colours = np.array([(0, 128, 0), *(file.colormap(1)[value][:3] for value in (1, 2))])
        assert np.array_equal(scenes.read("map.png")[:3].transpose(1, 2, 0), colours[file.read(1)])
