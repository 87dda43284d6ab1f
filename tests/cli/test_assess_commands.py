import csv
import json

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import rasterio.transform
import rasterio.warp
import shapely
from affine import Affine
from click.testing import CliRunner
from rio_cogeo import cog_validate

from geochange.cli.assess import assess, sample
from geochange.errors import InputError, OutputError, PipelineError

PLACE = Affine(10, 0, 4e6, 0, -10, 3e6)  # in EPSG:3035, which keeps areas
TRUTH = np.zeros((600, 300), "uint8")
TRUTH[400:560, 100:200] = 1
MASK = np.roll(TRUTH, 20, axis=1)
MASK[:10] = 255
COUNTS = {"true_positive": 12800, "false_positive": 3200, "false_negative": 3200, "true_negative": 157800}


def save(path, pixels, **profile):
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    profile = {"crs": "EPSG:3035", "transform": PLACE, "dtype": pixels.dtype, **profile}
    with rasterio.open(path, "w", "GTiff", *pixels.shape[::-1], **profile) as dst:
        dst.write(pixels)
    return path


def run(command, *args):
    return CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)


def said(command, *args):
    return json.loads(run(command, *args, "--json").stdout)


@pytest.fixture
def mask(tmp_path):
    return save(tmp_path / "mask.tif", MASK, nodata=255)


def drawn(mask, *flags):
    run(sample, mask, "-o", mask.with_name("points.csv"), "--overwrite", *flags)
    with mask.with_name("points.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def under(pixels, rows):
    return pixels[rasterio.transform.rowcol(PLACE, *([float(row[key]) for row in rows] for key in "xy"))]


def labelled(mask, line="{x},{y},{label}", header="x,y,reference", words=("0", "1"), edit=lambda text: text):
    rows = drawn(mask)
    lines = [
        line.format(x=float(r["x"]), y=float(r["y"]), label=words[v])
        for r, v in zip(rows, under(TRUTH, rows), strict=True)
    ]
    mask.with_name("labelled.csv").write_text(edit("\n".join([header, *lines, ""])), encoding="utf-8")
    return mask.with_name("labelled.csv")


REFERENCES = {
    "0 and 1": (TRUTH, {}),
    "0 and 255": (TRUTH * 255, {}),
    "0 tagged as nodata": (TRUTH, {"nodata": 0}),
    "float": (TRUTH.astype("float32"), {"nodata": np.nan}),
    "plain picture": (np.stack([TRUTH * 255] * 3), {"crs": None, "transform": None}),
    "finer": (TRUTH.repeat(5, 0).repeat(5, 1), {"transform": PLACE @ Affine.scale(0.2)}),
    "coarser": (TRUTH[::4, ::4], {"transform": PLACE @ Affine.scale(4)}),
    "larger": (np.pad(TRUTH, 7), {"transform": PLACE @ Affine.translation(-7, -7)}),
    "south up": (TRUTH[::-1], {"transform": PLACE @ Affine.translation(0, 600) @ Affine.scale(1, -1)}),
}


@pytest.mark.parametrize("form", REFERENCES)
def test_every_form_of_reference_gives_the_same_counts(tmp_path, mask, form):
    pixels, profile = REFERENCES[form]
    assert said(assess, mask, "--reference", save(tmp_path / "r.tif", pixels, **profile)).items() >= COUNTS.items()


def test_references_in_another_crs(tmp_path, mask):
    pixels, place = rasterio.warp.reproject(
        TRUTH, src_transform=PLACE, src_crs="EPSG:3035", dst_crs="EPSG:4326", dst_nodata=255, dst_resolution=4e-5
    )
    found = said(assess, mask, "--reference", save(tmp_path / "r.tif", pixels, crs="EPSG:4326", transform=place))
    assert {key: found[key] for key in COUNTS} == pytest.approx(COUNTS, rel=0.01)
    to_degrees = pyproj.Transformer.from_crs(3035, 4326, always_xy=True).transform
    box = shapely.box(*PLACE @ (100, 560), *PLACE @ (200, 400))
    (tmp_path / "r.geojson").write_text(
        shapely.to_geojson(shapely.transform(box, lambda p: np.array(to_degrees(*p.T)).T))
    )
    assert said(assess, mask, "--reference", tmp_path / "r.geojson").items() >= COUNTS.items()


def test_the_map_of_errors_leaves_out_unlabelled_ground(tmp_path, mask):
    reference = save(tmp_path / "r.tif", np.where(np.arange(300) < 110, 255, TRUTH)[:550].astype("uint8"))
    assert "Kappa" in run(assess, mask, "--reference", reference, "-o", tmp_path / "e.tif").stdout
    expected = np.array([[0, 2], [3, 1]])[MASK % 255, TRUTH]
    expected[:10] = expected[550:] = expected[:, :110] = 255
    with rasterio.open(tmp_path / "e.tif") as src:
        assert np.array_equal(src.read(1), expected) and cog_validate(src.name, strict=True, quiet=True)[0]
    for target, words in ((tmp_path / "e.tif", "--overwrite"), (reference, "is an input")):
        with pytest.raises(OutputError, match=words):
            run(assess, mask, "--reference", reference, "-o", target)


@pytest.mark.parametrize(
    ("pixels", "profile", "words"),
    [
        (TRUTH + 1, {}, "value 2"),
        (np.stack([TRUTH, TRUTH, 1 - TRUTH]), {}, "3 bands"),
        (TRUTH, {"transform": PLACE @ Affine.translation(900, 0)}, "do not overlap"),
        (np.full_like(TRUTH, 9), {"nodata": 9}, "labels no pixel"),
    ],
)
def test_an_unusable_reference_is_named(tmp_path, mask, pixels, profile, words):
    with pytest.raises(InputError, match=rf"r\.tif.*{words}"):
        run(assess, mask, "--reference", save(tmp_path / "r.tif", pixels, **profile))


def test_a_sample_is_stratified_shuffled_blind_and_repeatable(mask):
    rows = drawn(mask)
    mapped = under(MASK, rows)
    assert list(rows[0]) == ["id", "x", "y", "lon", "lat", "reference"] and {row["reference"] for row in rows} == {""}
    assert len({(row["x"], row["y"]) for row in rows}) == 600 and np.bincount(mapped).tolist() == [500, 100]
    assert 30 < mapped[:300].sum() < 70
    x, y, lon, lat = (float(rows[0][key]) for key in ("x", "y", "lon", "lat"))
    assert pyproj.Transformer.from_crs(3035, 4326, always_xy=True).transform(x, y) == pytest.approx((lon, lat))
    assert rows == drawn(mask) != drawn(mask, "--seed", 1)
    with pytest.raises(PipelineError, match="needs 50"):
        drawn(mask, "-n", 60)


def test_equal_ground_has_an_equal_chance_in_degrees(tmp_path):
    north = save(
        tmp_path / "m.tif", np.zeros((900, 200), "uint8"), crs="EPSG:4326", transform=Affine(0.1, 0, 0, 0, -0.1, 90)
    )
    assert np.mean([float(row["lat"]) < 30 for row in drawn(north, "-n", 3000)]) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"line": "{x};{y};{label}\n;;", "header": "\ufeffX;Y;Reference", "edit": lambda text: text.replace(".", ",")},
        {"line": '"{x:,.2f}","{y:,.2f}",{label}', "words": ("Unchanged", "CHANGED")},
        {"line": "{x:.8E}\t{y}\t{label}", "header": "x\ty\treference", "words": ("no change", "1.0")},
    ],
)
def test_labelled_points_give_the_stratified_area(mask, form):
    found, rows = said(assess, mask, "--samples", labelled(mask, **form)), drawn(mask)
    mapped, real, areas = under(MASK, rows), under(TRUTH, rows), np.array([161_000e2, 16_000e2])
    shares = np.array([real[mapped == value].mean() for value in (0, 1)])
    assert found["changed_area_m2"] == pytest.approx(areas @ shares)
    assert found["changed_area_ci95_m2"] == pytest.approx(
        1.96 * np.sqrt(areas**2 @ (shares * (1 - shares) / [499, 99]))
    )
    assert found["users_accuracy"]["changed"] == pytest.approx(shares[1]) and found["notes"] == []


def test_points_can_be_labelled_in_a_geopackage(tmp_path, mask):
    run(sample, mask, "-o", path := tmp_path / "p.gpkg")
    with pytest.raises(InputError, match=r"unlabelled: feature 1, .* 590 more"):
        run(assess, mask, "--samples", path)
    meta, _, shapes, fields = pyogrio.raw.read(path)
    fields[-1] = np.array(["unchanged", "changed"], object)[under(TRUTH, drawn(mask))]
    pyogrio.raw.write(path, shapes, fields, meta["fields"], layer="points", geometry_type="Point", crs=meta["crs"])
    assert said(assess, mask, "--samples", path) == said(assess, mask, "--samples", labelled(mask))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("4000005,2999005,", "unlabelled: line 602"),
        ("5,5,1", "off the map or on nodata: line 602"),
        ("4000005,2999995,1", "off the map or on nodata: line 602"),
        ("4000005,2999005,maybe", ":602: the reference 'maybe'"),
        ("east,2999005,1", ":602: x is 'east'"),
    ],
)
def test_a_faulty_row_is_named(mask, row, words):
    with pytest.raises(InputError, match=words):
        run(assess, mask, "--samples", labelled(mask, edit=lambda text: text + row))


def test_unlabelled_points_are_left_out_only_on_request(mask):
    done = run(assess, mask, "--samples", labelled(mask, edit=lambda t: t + "4000005,2999005,"), "--skip-unlabelled")
    assert "km² (95% interval)" in done.stdout and "line 602" in done.stderr


def test_a_plain_mask_without_change_has_a_share_but_no_area(tmp_path):
    rows = drawn(plain := save(tmp_path / "m.tif", 0 * TRUTH, crs=None, transform=None))
    (points := tmp_path / "l.csv").write_text("x,y,reference\n" + "".join(f"{r['x']},{r['y']},0\n" for r in rows))
    found = said(assess, plain, "--samples", points)
    assert (rows[0]["lon"], found["changed_area_m2"], found["changed_share"]) == ("", None, 0)
    assert found["users_accuracy"]["changed"] is None and "could still be wrong" in found["notes"][0]
    assert "pixels" in run(assess, plain, "--samples", points).stdout


def test_one_kind_of_evidence_is_required(mask):
    assert run(assess, mask).exit_code == run(assess, mask, "--reference", mask, "--samples", mask).exit_code == 2


@pytest.mark.parametrize(("name", "kind"), [("p.gpkg", "MultiPoint"), ("p.json", "Point"), ("p.shp", "Point")])
def test_points_as_a_gis_saves_them_give_the_table_s_result(mask, name, kind):
    expected, rows = said(assess, mask, "--samples", labelled(mask)), drawn(mask)
    points = shapely.points([[float(row["x"]), float(row["y"])] for row in rows])
    pyogrio.raw.write(
        path := mask.with_name(name),
        shapely.to_wkb(points if kind == "Point" else shapely.multipoints(points[:, None])),
        [under(TRUTH, rows), np.full(len(rows), "forêt", object)],
        ["Reference", "remark"],
        crs="EPSG:3035",
        geometry_type=kind,
        **{"p.shp": {"encoding": "cp1252"}, "p.json": {"driver": "GeoJSON"}}.get(name, {}),
    )
    path.with_suffix(".cpg").write_text("UTF-8")  # which is not true of the remarks
    assert said(assess, mask, "--samples", path)["overall_accuracy"] == expected["overall_accuracy"]
