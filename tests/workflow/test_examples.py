import json

import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
import shapely
from scenes import CRS, TRANSFORM, kappa, optical, radar, read, texture, write, write_pair

import geochange
from geochange.errors import InputError, PipelineError
from geochange.workflow.assess import estimate_from_samples
from geochange.workflow.sample import draw_sample

SHAPE = 300, 560
ROOFS = np.s_[20:60, 30:80], np.s_[230:280, 480:540]
CROPS = np.s_[120:180, 40:120], np.s_[30:90, 400:470]
ON_ROOF, ON_CROP, ON_NOTHING = (40, 50), (150, 80), (200, 300)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two kinds of change, each in two places far apart. The last rows are nodata."""
    before, after, _ = optical(shape=SHAPE, changed=0)
    after = after.astype(int)
    for places, step in ((ROOFS, [900, 900, 900, 900]), (CROPS, [500, -600, 400, -700])):
        for place in places:
            after[:, *place] += np.array(step)[:, None, None]
    after[:, 290:] = 0
    return write_pair(tmp_path_factory.mktemp("pair"), before, after.astype("uint16"), nodata=0)


def table(path, *clicks):
    rows = ["{},{},{}".format(*TRANSFORM @ (col + 0.5, row + 0.5), label) for (row, col), label in clicks]
    path.write_text("\n".join(["x,y,reference", *rows]))
    return path


def box(top, left, bottom, right):
    return shapely.box(*TRANSFORM @ (left, bottom), *TRANSFORM @ (right, top))


def layer(path, name, shapes, labels, crs=CRS):
    if crs != CRS:
        shapes = shapely.transform(shapes, lambda xy: np.array(rasterio.warp.transform(CRS, crs, *xy.T)).T)
    keys = {"layer": name, "crs": crs, "geometry_type": "Unknown"}
    pyogrio.raw.write(str(path), shapely.to_wkb(shapes), [np.array(labels, object)], ["Reference"], **keys)
    return path


def mapped(folder, pair, examples, **keys):
    path = folder / "change.tif"
    summary = geochange.detect(*pair, examples=examples, **keys).write(path, overwrite=True)
    return read(path), summary


def shares(mask, places):
    return [(mask[place] == 1).mean() for place in places]


def test_two_polygons_choose_a_kind_of_change_also_far_from_them(tmp_path, pair):
    assert min(shares(mapped(tmp_path, pair, None)[0], ROOFS + CROPS)) > 0.95
    shapes = [box(25, 35, 50, 70), box(130, 50, 170, 110)]
    examples = layer(tmp_path / "e.geojson", "e", shapes, ["Changed", "no"], "EPSG:4326")
    mask, summary = mapped(tmp_path, pair, examples)
    assert min(shares(mask, ROOFS)) > 0.9
    assert max(shares(mask, CROPS)) < 0.05
    assert (mask[290:] == 255).all()
    assert (summary.examples["changed"], summary.examples["unchanged"]) == (1, 1)


def test_examples_of_one_class_work(tmp_path, pair):
    clicks = [((row, col), 0) for row in (130, 150, 170) for col in (50, 80, 110)]
    mask, _ = mapped(tmp_path, pair, table(tmp_path / "e.csv", *clicks))
    assert min(shares(mask, ROOFS)) > 0.9
    assert max(shares(mask, CROPS)) < 0.1


def test_one_wrong_click_does_not_spoil_a_good_map(tmp_path):
    before, after, truth = radar()
    files, rng = write_pair(tmp_path, before, after), np.random.default_rng(0)
    clicks = [(place, label) for label in (0, 1) for place in rng.choice(np.argwhere(truth == label), 5)]
    wrong = rng.choice(np.argwhere(truth)), 0
    automatic, _ = mapped(tmp_path, files, None, sar="power")
    taught, _ = mapped(tmp_path, files, table(tmp_path / "e.csv", *clicks, wrong), sar="power")
    assert kappa(taught, truth) > kappa(automatic, truth) - 0.05 > 0.7


def test_clicks_on_the_missed_rim_of_a_rare_change_do_not_flood_its_surroundings(tmp_path):
    before, after, _ = radar(shape=(400, 400), changed=0, looks=3)
    distance = np.hypot(*(np.indices((400, 400)) - 200))
    truth = distance < 20
    files = write_pair(tmp_path, before, after * np.float32(10 ** -np.clip((21 - distance) / 6, 0, 1)))
    automatic, _ = mapped(tmp_path, files, None, sar="power")
    missed = np.random.default_rng(0).permutation(np.argwhere(truth & (automatic == 0)))[:12]
    taught, _ = mapped(tmp_path, files, table(tmp_path / "e.csv", *((place, 1) for place in missed)), sar="power")
    assert len(missed) == 12 and kappa(taught, truth) > kappa(automatic, truth) > 0.7


@pytest.mark.usefixtures("narrow_cells")
def test_neither_chunks_nor_the_order_of_the_file_change_a_bit(tmp_path, pair):
    clicks = [(ON_ROOF, 1), (ON_CROP, 0), ((255, 511), 1), (ON_NOTHING, 0)]
    whole = geochange.detect(*pair, examples=table(tmp_path / "a.csv", *clicks), compute={"workers": 1})
    cut = geochange.detect(*pair, examples=table(tmp_path / "b.csv", *clicks[::-1]), compute={"chunk": 64})
    assert np.array_equal(whole.difference.values, cut.difference.values, equal_nan=True)


def test_useless_examples_are_named_and_change_nothing(tmp_path, pair):
    good = [(ON_ROOF, 1), (ON_CROP, 0)]
    bad = [((-5, 10), 1), ((295, 10), 1), (ON_NOTHING, 1), (ON_NOTHING, 0), ((5, 5), "")]
    mask, summary = mapped(tmp_path, pair, table(tmp_path / "e.csv", *good, *bad))
    assert summary.examples["skipped"] == {
        "line 4": "off the map",
        "line 5": "on unseen ground",
        "line 6": "contradictory",
        "line 7": "contradictory",
        "line 8": "unlabelled",
    }
    assert any("contradictory were skipped: line 6, line 7." in note for note in summary.notes)
    assert np.array_equal(mask, mapped(tmp_path, pair, table(tmp_path / "e.csv", *good))[0])


def test_without_a_usable_example_the_map_is_the_automatic_one(tmp_path, pair):
    mask, summary = mapped(tmp_path, pair, table(tmp_path / "e.csv", ((-5, 10), 1)))
    assert any("No example could be used" in note for note in summary.notes)
    assert kappa(mask, mapped(tmp_path, pair, None)[0] == 1) > 0.97


def test_points_and_polygons_are_read_from_all_layers(tmp_path, pair):
    examples = layer(tmp_path / "e.gpkg", "areas", [box(130, 50, 170, 110), box(-90, 0, -50, 9)], ["0", "1"])
    points = [shapely.Point(TRANSFORM @ place[::-1]) for place in (ON_ROOF, ON_CROP)]
    layer(examples, "clicks", points, ["yes", "yes"])
    said = mapped(tmp_path, pair, examples)[1].examples
    assert (said["changed"], said["unchanged"]) == (1, 1)
    assert said["skipped"] == {"feature 2 of areas": "off the map", "feature 2 of clicks": "contradictory"}


def test_agreement_is_of_examples_that_were_left_out(tmp_path, pair):
    places = [(row, col) for row in (200, 215) for col in range(130, 430, 15)]
    alike = [(place, 0) for place in places]
    random = list(zip(places, np.random.default_rng(0).integers(2, size=len(places)), strict=True))
    assert mapped(tmp_path, pair, table(tmp_path / "e.csv", *alike))[1].examples["agreement"] == 1
    summary = mapped(tmp_path, pair, table(tmp_path / "e.csv", *random))[1]
    assert summary.examples["agreement"] < 0.75
    assert any("no accuracy estimate" in note for note in summary.notes)


def test_hundreds_of_examples_teach_as_a_few_do(tmp_path, pair):
    truth = np.zeros(SHAPE, int)
    for place in ROOFS:
        truth[place] = 1
    clicks = [((row, col), truth[row, col]) for row in range(4, 290, 20) for col in range(5, 560, 20)]
    assert kappa(mapped(tmp_path, pair, table(tmp_path / "e.csv", *clicks))[0], truth) > 0.85


def test_assess_refuses_the_points_that_taught_the_map(tmp_path, pair):
    examples = table(tmp_path / "e.csv", (ON_ROOF, 1), (ON_NOTHING, 0))
    mapped(tmp_path, pair, examples, aoi=box(10, 20, 250, 400).bounds)
    others = [((45, 55), 1), ((46, 56), 1), ((210, 310), 0), ((211, 311), 0)]
    assert estimate_from_samples(tmp_path / "change.tif", table(tmp_path / "s.csv", *others)).counts == [[2, 0], [0, 2]]
    with pytest.raises(InputError, match=r"used as examples for .*: line 6\."):
        estimate_from_samples(tmp_path / "change.tif", table(tmp_path / "s.csv", *others, (ON_ROOF, 1)))


def test_assess_refuses_points_in_example_polygons_and_sample_draws_none_there(tmp_path, pair):
    triangle = shapely.Polygon([TRANSFORM @ corner for corner in ((30, 20), (80, 20), (30, 60))])
    examples = layer(tmp_path / "e.gpkg", "e", [triangle, box(190, 100, 240, 300)], ["1", "0"])
    mapped(tmp_path, pair, examples, aoi=box(10, 20, 250, 400).bounds)
    beside = [((55, 75), 1), ((41, 55), 1), ((189, 200), 0), ((200, 300), 0)]
    assert estimate_from_samples(tmp_path / "change.tif", table(tmp_path / "s.csv", *beside)).counts == [[2, 0], [0, 2]]
    inside = table(tmp_path / "s.csv", *beside, ((38, 55), 1), ((190, 299), 0))
    with pytest.raises(InputError, match=r"used as examples for .*: line 6, line 7\."):
        estimate_from_samples(tmp_path / "change.tif", inside)
    drawn = draw_sample(tmp_path / "change.tif", tmp_path / "p.csv", count=400)
    x, y = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1, usecols=(1, 2)).T
    assert len(x) == 400 and "polygon" in drawn.notes[0]
    assert not shapely.contains_xy(triangle | box(190, 100, 240, 300), x, y).any()


def test_a_batch_shares_examples_and_is_stale_once_they_are_edited(tmp_path, pair):
    table(tmp_path / "e.csv", (ON_ROOF, 1))
    pairs = [{"name": name, "before": pair[0], "after": pair[1]} for name in "ab"]
    keys = {"pairs": pairs, "fit": "shared", "examples": "e.csv", "output": {"mask": "{name}.tif"}}
    (job := tmp_path / "job.yaml").write_text(json.dumps(keys))
    assert [one.examples["changed"] for one in geochange.run(job)] == [1, 1]
    assert {one.status for one in geochange.run(job)} == {"up_to_date"}
    table(tmp_path / "e.csv", (ON_ROOF, 1), (ON_CROP, 0))
    assert [one.examples["unchanged"] for one in geochange.run(job, overwrite=True)] == [1, 1]


@pytest.mark.parametrize("label", [0, 1])
def test_examples_settle_a_pair_that_cannot_show_which_ground_moved(tmp_path, label):
    before, after, _ = radar(changed=0)
    files = write_pair(tmp_path, before, after / 10)
    with pytest.raises(InputError, match="examples"):
        geochange.detect(*files, sar="power")
    mask, _ = mapped(tmp_path, files, table(tmp_path / "e.csv", ((40, 40), label), ((90, 150), label)), sar="power")
    assert (mask == label).mean() > 0.95


def test_a_ready_made_difference_can_be_corrected(tmp_path):
    image = 0.1 * texture(np.random.default_rng(0), (150, 200), 1)
    image[20:60, 20:60] += 1
    image[90:130, 120:180] += 3
    examples = layer(tmp_path / "e.gpkg", "e", [box(25, 25, 55, 55), box(95, 125, 125, 175)], ["0", "1"])
    mask, _ = mapped(tmp_path, (), examples, image=write(tmp_path / "d.tif", image.astype("float32")))
    assert shares(mask, [np.s_[25:55, 25:55], np.s_[95:125, 125:175]]) == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize(
    ("clicks", "message"),
    [([(ON_ROOF, "maybe")], "'maybe' is no class"), ([(ON_ROOF, "")], "no labelled"), ([(ON_ROOF, 1)] * 2001, "limit")],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, pair, clicks, message):
    with pytest.raises(InputError, match=message):
        geochange.detect(*pair, examples=table(tmp_path / "e.csv", *clicks))


def test_a_fixed_cut_cannot_be_taught(tmp_path, pair):
    with pytest.raises(PipelineError, match="examples"):
        geochange.detect(*pair, bands=1, decision={"delta": 5}, examples=table(tmp_path / "e.csv", (ON_ROOF, 1)))
