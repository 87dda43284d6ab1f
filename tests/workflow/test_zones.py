"""Areas by zone and excluded ground, against numpy, shapely and geodesic areas."""

import csv
import os
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio.warp
import scenes
import shapely
from affine import Affine

import geochange
from geochange.errors import GeochangeError

SHAPE = 300, 600
PIXEL_AREA = 100 / 0.9996**2  # on the central meridian of a UTM zone


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = scenes.optical(shape=SHAPE)
    scenes.write_pair(tmp_path, *scene[:2])
    return scene


def detect(**keys):
    return geochange.detect("before.tif", "after.tif", **keys)


def save(path, shapes, crs=scenes.CRS, **fields):
    """`shapes` are in pixel coordinates."""
    move = pyproj.Transformer.from_crs(scenes.CRS, crs, always_xy=True).transform
    placed = shapely.transform(shapely.segmentize(shapes, 20), lambda p: np.c_[move(*scenes.TRANSFORM @ tuple(p.T))])
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    pyogrio.raw.write(path, shapely.to_wkb(placed), columns, list(fields), crs=crs, geometry_type="Unknown")
    return path


def changed(areas):
    return sum(area for name, area in areas.items() if name not in ("unchanged", "unseen"))


@pytest.mark.parametrize("crs", [scenes.CRS, "EPSG:4326", "EPSG:3035"])
def test_zones_that_tile_the_map_add_up_to_it_and_each_has_its_own_pixels(crs):
    seeds = shapely.multipoints(np.random.default_rng(0).uniform(0, SHAPE[::-1], (60, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), shapely.box(-9, -9, 700, 400))
    result = detect(zones=save("zones.gpkg", cells, crs))
    assert sum(map(changed, result.areas.values())) == pytest.approx(result.summary.changed_area_m2, rel=1e-12)
    rows, cols = np.nonzero(result.mask.values == 1)
    for cell, areas in zip(cells, result.areas.values(), strict=True):
        inside = shapely.contains_xy(cell, cols + 0.5, rows + 0.5).sum()
        assert changed(areas) / PIXEL_AREA == pytest.approx(inside, abs=1.1)


def test_a_border_through_pixel_centres_gives_each_pixel_to_one_side():
    quarters = [shapely.box(x, y, x + 400, y + 400) for x in (-199.5, 200.5) for y in (-299.5, 100.5)]
    areas = detect(zones=save("zones.gpkg", quarters)).areas.values()
    assert sum(changed(zone) + zone["unchanged"] for zone in areas) == pytest.approx(np.prod(SHAPE) * PIXEL_AREA, 1e-5)


def test_overlapping_far_tiny_and_cut_zones_and_their_names():
    boxes = [(0, 0, 200, 200), (100, 100, 300, 300), (900, 0, 950, 40), (-100, 0, 100, 50), (0.1, 0.1, 0.3, 0.3)]
    boxes += [(400, 0, 500, 100), (450, 0, 550, 100)]
    names = ["007", '=1+1,"x"', "Öst\nfar", "cut", "", "twice", "twice"]
    save("zones.gpkg", [shapely.box(*box) for box in boxes], "EPSG:4326", Title=names)
    result = detect(zones={"path": "zones.gpkg", "field": "title"}, output={"mask": "m.tif", "areas": "areas.csv"})
    with Path("areas.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {
            (row["zone"], row["class"]): (float(row["area_m2"]), float(row["share"])) for row in csv.DictReader(file)
        }
    sizes = {"007": 40000, "'" + names[1]: 40000, names[2]: 2000, "cut": 10000, "feature 5": 0.04, "twice": 15000}
    for name, pixels in sizes.items():
        area, share = np.sum([row for (zone, _), row in rows.items() if zone == name], axis=0)
        assert (area, share) == pytest.approx((pixels * PIXEL_AREA, 1), rel=1e-3)
    assert [rows[name, "unseen"][1] for name in sizes] == pytest.approx([0, 0, 1, 0.5, 1, 0], abs=1e-4)
    assert changed(result.areas[names[1]]) == pytest.approx(
        (result.mask.values[100:, 100:300] == 1).sum() * PIXEL_AREA, 1e-4
    )


def test_areas_in_degrees_are_geodesic_and_cross_the_antimeridian(scene):
    scenes.write_pair(Path(), *scene[:2], crs="EPSG:4326", transform=Affine(0.01, 0, 177, 0, -0.01, 66))
    east = shapely.box(-180, 64, -178, 65)
    pyogrio.raw.write("z.gpkg", shapely.to_wkb([east]), [], [], crs="EPSG:4326", geometry_type="Polygon")
    (areas,) = detect(zones="z.gpkg").areas.values()
    expected, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(east.segmentize(0.01))
    assert (sum(areas.values()), areas["unseen"]) == pytest.approx((expected, 0), rel=1e-4)


@pytest.mark.usefixtures("narrow_cells")
def test_blocks_change_no_byte_and_a_changed_file_is_another_job():
    save("zones.gpkg", [shapely.Point(300, 150).buffer(260), shapely.Point(500, 250).buffer(70)], "EPSG:4326")
    save("lake.gpkg", [shapely.Point(500, 250).buffer(33)], "EPSG:4326")

    def run(name, chunk):
        output = {"mask": f"{name}.tif", "areas": f"{name}.csv"}
        detect(zones="zones.gpkg", exclude="lake.gpkg", output=output, compute={"chunk": chunk})
        return Path(f"{name}.csv").read_bytes()

    assert run("a", 100) == run("b", 2000) == run("a", 2000)
    os.utime("lake.gpkg", (0, 0))
    with pytest.raises(GeochangeError, match="already exists"):
        run("a", 100)


def test_excluded_ground_is_unseen_and_in_no_statistic(scene):
    save("lake.gpkg", [shapely.box(0, 0, 300, 200)], "EPSG:4326")
    first = detect(exclude=["lake.gpkg"])
    mask, summary = first.mask.values, first.summary
    assert (mask == 255).sum() == (mask[:200, :300] == 255).sum() == summary.nodata_by_cause["excluded"] == 60000
    assert summary.seen_share == 1
    assert np.isnan(geochange.open_pair("before.tif", "after.tif", exclude="lake.gpkg")["after"][:, :200, :300]).all()
    scene.after[:, :200, :300] = np.random.default_rng(0).integers(100, 9000, (4, 200, 300))
    scenes.write("after.tif", scene.after)
    second = detect(exclude=["lake.gpkg"])
    assert (second.threshold, second.radiometry) == (first.threshold, first.radiometry)
    assert np.array_equal(second.mask, mask)


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        ({"above": 3}, [4]),
        ({"below": 1}, [0]),
        ({"above": 0, "below": 3}, [1, 2]),
        ({"above": 3, "below": 1}, [0, 4]),
        ({"values": "2,6"}, [1, 3]),
    ],
)
def test_a_raster_s_rule(rule, columns):
    """Its last column is nodata, and it ends short of the map's lowest third."""
    stored, coarse = np.uint8([[0, 2, 4, 6, 8, 255]] * 2), scenes.TRANSFORM @ Affine.scale(100)
    scenes.write("height.tif", stored, scale=0.5, nodata=255, transform=coarse)
    rows, cols = np.indices(SHAPE)
    expected = np.isin(cols // 100, columns) & (rows < 200)
    assert np.array_equal(detect(exclude={"path": "height.tif", **rule}).mask == 255, expected)


def test_a_raster_in_another_crs():
    (west,), (north,) = rasterio.warp.transform(scenes.CRS, "EPSG:4326", [scenes.WEST], [scenes.NORTH])
    place = Affine(1e-3, 0, west - 0.01, 0, -1e-3, north + 0.01)
    scenes.write("slope.tif", np.indices((60, 100), "float32")[1], crs="EPSG:4326", transform=place)
    (edge,), _ = rasterio.warp.transform("EPSG:4326", scenes.CRS, [west + 0.04], [north])
    excluded = detect(exclude={"path": "slope.tif", "below": 50}).mask.values == 255
    assert excluded.sum(axis=1) == pytest.approx((edge - scenes.WEST) / 10, abs=1)


def test_a_file_that_misses_the_images_is_noted():
    notes = detect(exclude=save("far.gpkg", [shapely.box(900, 0, 950, 50)])).notes
    assert "far.gpkg misses the images, so excludes nothing." in notes


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"exclude": "before.tif"}, "say which of its values"),
        ({"exclude": {"path": "before.tif", "above": 1}}, "4 bands"),
        ({"exclude": [{"path": "before.tif", "over": 1}]}, "exclude: unknown key 'over'"),
        ({"exclude": [{"above": 1}]}, "exclude: needs a path"),
        ({"exclude": {"path": "before.tif", "band": 1, "above": 0}}, "no valid pixel"),
        ({"zones": {"path": "z.gpkg", "field": "distrct"}}, "Did you mean 'district'"),
        ({"zones": "absent.gpkg"}, "Cannot read the zones"),
        ({"zones": "z.gpkg", "output": {"mask": "m.tif", "areas": "a.xlsx"}}, "End its name in .csv"),
    ],
)
def test_refusals(keys, words):
    save("z.gpkg", [shapely.box(0, 0, 9, 9)], district=["a"])
    with pytest.raises(GeochangeError, match=words):
        detect(**keys)


def test_the_keys_work_in_a_batch_and_in_set():
    for name, width in (("a", 100), ("b", 200)):
        save(f"{name}.gpkg", [shapely.box(0, 0, width, 10)], name=[name])
    Path("pairs.csv").write_text("name,zones\na,b.gpkg\nb,a.gpkg\n")
    Path("p.yaml").write_text("before: before.tif\nafter: after.tif\npairs: pairs.csv\noutput.mask: '{name}.tif'")
    done = geochange.run("p.yaml", set=["exclude=['{name}.gpkg']", "output.areas={name}.csv", "zones.field=NAME"])
    assert [summary.nodata_by_cause["excluded"] for summary in done] == [1000, 2000]
    assert Path("a.csv").read_text().splitlines()[-1].startswith("b,unseen,1000")


def test_fill_around_a_clipped_outline_is_not_ground_that_could_not_be_seen(scene):
    rows, cols = np.indices(SHAPE)
    inside = np.hypot(rows - 150, cols - 250) < 140
    gap = inside & (rows < 50)
    scenes.write_pair(Path(), scene.before * inside, scene.after * (inside & ~gap), nodata=0)
    result = detect()
    assert result.summary.outside_images == (~inside).sum()
    assert result.summary.seen_share == pytest.approx(1 - gap.sum() / inside.sum())
    assert result.areas["all"]["unseen"] == pytest.approx(gap.sum() * PIXEL_AREA, rel=1e-4)
    whole = [scenes.WEST, scenes.NORTH - 3000, scenes.WEST + 6000, scenes.NORTH]
    assert detect(aoi=whole).summary.seen_share == pytest.approx((inside & ~gap).mean())


@pytest.mark.parametrize(("box", "share"), [((-180, -90, 180, 90), 1), ((-170, -90, 100, 90), 0.75)])
def test_a_zone_larger_than_a_hemisphere_has_its_whole_area(box, share):
    shapes = shapely.to_wkb([shapely.box(*box)])
    pyogrio.raw.write("world.gpkg", shapes, [], [], crs="EPSG:4326", geometry_type="Polygon")
    (areas,) = detect(zones="world.gpkg").areas.values()
    assert sum(areas.values()) == pytest.approx(share * 510.0656e12, rel=1e-4)
    assert sum(areas.values()) - areas["unseen"] == pytest.approx(np.prod(SHAPE) * PIXEL_AREA, rel=1e-3)
