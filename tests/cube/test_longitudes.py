"""Places at 180 degrees, longitudes from 0 to 360, and arrays labelled by their corners."""

import json
import shutil
import zipfile

import numpy as np
import pyogrio.raw
import pytest
import shapely
import xarray as xr
from click.testing import CliRunner
from pyproj import Transformer
from rasterio.transform import from_origin
from scenes import CRS, NORTH, TRANSFORM, WEST, optical, write

import geochange
from geochange.cli.assess import assess

VALUES = optical(shape=(200, 240), bands=1).before
HALVES = shapely.MultiPolygon([shapely.box(179.95, -16.85, 180, -16.75), shapely.box(-180, -16.85, -179.95, -16.75)])


def in_degrees(path, west, values=VALUES, size=0.001, north=-16.7, crs="EPSG:4326", **profile):
    return write(path, values, crs=crs, transform=from_origin(west, north, size, size), **profile)


def layer(path, shape, crs="EPSG:4326"):
    path.parent.mkdir(exist_ok=True)
    pyogrio.raw.write(str(path), shapely.to_wkb([shape]), [], [], crs=crs, geometry_type=shape.geom_type)
    return str(path)


def assessed(*arguments):
    return json.loads(CliRunner().invoke(assess, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)


def seen(path, aoi):
    return int(np.isfinite(geochange.open_pair(path, path, aoi=aoi)["after"]).sum())


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:4720"])
@pytest.mark.parametrize("west", [179.88, -180.12])
@pytest.mark.parametrize("form", ["halves", "box", "past 180"])
def test_an_area_across_180_degrees_is_whole(tmp_path, west, form, crs):
    aoi = {"box": [179.95, -16.85, -179.95, -16.75], "past 180": [179.95, -16.85, 180.05, -16.75]}.get(form)
    assert (
        seen(in_degrees(tmp_path / "a.tif", west, crs=crs), aoi or layer(tmp_path / "a.geojson", HALVES)) == 100 * 100
    )


@pytest.mark.parametrize("shape", [HALVES, *(shapely.box(179.95, -16.85, east, -16.75) for east in (180.05, -179.95))])
def test_an_area_across_180_degrees_is_whole_on_a_projected_grid(tmp_path, shape):
    x, y = Transformer.from_crs(4326, 32760, always_xy=True).transform(179.9, -16.72)
    path = write(tmp_path / "a.tif", VALUES, crs="EPSG:32760", transform=from_origin(x, y, 100, 100))
    assert seen(path, layer(tmp_path / "a.gpkg", shape)) == pytest.approx(106.6 * 110.7, rel=0.01)


@pytest.mark.parametrize("wests", [(240, -120), (-120, 240), (179.88, -180.12)])
def test_one_place_under_two_longitudes(tmp_path, wests):
    pair = geochange.open_pair(*(in_degrees(tmp_path / f"{west}.tif", west) for west in wests))
    assert np.array_equal(pair["after"], VALUES)
    assert pair.x[0] == pytest.approx(wests[0] + 0.0005)


def world(path, west, size=1.5):
    """Each pixel is 1000 plus its longitude east of Greenwich, in quarters of a degree."""
    values = 1000 + 4 * ((west + size * (np.arange(round(360 / size)) + 0.5)) % 360)
    return in_degrees(path, west, np.tile(values, (round(60 / size), 1)).astype("float32"), size, 30, tiled=True)


@pytest.mark.parametrize("size", [1.5, 0.5, 0.8])
def test_two_maps_of_the_world_that_are_cut_at_different_meridians(tmp_path, size):
    pair = geochange.open_pair(world(tmp_path / "a.tif", -180), world(tmp_path / "b.tif", 0, size))
    assert pair["after"].shape == (1, 40, 240)
    np.testing.assert_allclose(pair["after"], pair["before"], atol=0.5)


@pytest.mark.parametrize("size", [0.5, 3])
def test_a_region_across_the_cut_of_a_map_of_the_world(tmp_path, size):
    region = in_degrees(tmp_path / "a.tif", -15, VALUES[:, :20, :24], 1.5, 15)
    found = geochange.open_pair(region, world(tmp_path / "b.tif", 0, size))["after"]
    assert found.shape[2] == 36 / max(size, 1.5)
    np.testing.assert_allclose(found[0, 0], 1000 + 4 * (found.x % 360), atol=0.01)


@pytest.mark.parametrize("reference", ["raster", "polygons"])
def test_a_reference_is_placed_whatever_its_longitudes(tmp_path, reference):
    changed = np.zeros((200, 240), "uint8")
    changed[50:150, 70:170] = 1
    mask = in_degrees(tmp_path / "mask.tif", 179.88, changed)
    truth = (
        layer(tmp_path / "r.gpkg", HALVES)
        if reference == "polygons"
        else in_degrees(tmp_path / "r.tif", -180.12, changed)
    )
    assert assessed(mask, "--reference", truth)["kappa"] == 1


def test_points_and_polygons_have_signed_longitudes(tmp_path):
    scene = optical(shape=(200, 240))
    dates = (in_degrees(tmp_path / f"{k}.tif", 179.88, date) for k, date in enumerate(scene[:2]))
    mask = geochange.detect(*dates, output={"mask": tmp_path / "m.tif", "polygons": tmp_path / "p.geojson"}).mask.values
    shapes = shapely.from_geojson((tmp_path / "p.geojson").read_text())
    assert np.abs(shapely.get_coordinates(shapes)[:, 0]).max() <= 180
    assert shapes.area == pytest.approx((mask == 1).sum() * 1e-6)
    places = [(row, col) for value in (0, 1) for row, col in np.argwhere(mask == value)[::97][:40]]
    lines = [f"{(179.8805 + c / 1e3 + 180) % 360 - 180:.5f},{-16.7005 - r / 1e3:.5f},{mask[r, c]}" for r, c in places]
    (tmp_path / "points.csv").write_text("\n".join(["x,y,reference", *lines]))
    assert assessed(tmp_path / "m.tif", "--samples", tmp_path / "points.csv")["overall_accuracy"] == 1


@pytest.mark.parametrize("inside", ["area/a.shp", "export/2024/a.shp", "area/a.gpkg", "a.geojson"])
def test_an_area_in_a_zipped_folder(tmp_path, inside):
    (tmp_path / "zipped" / inside).parent.mkdir(parents=True, exist_ok=True)
    layer(tmp_path / "zipped" / inside, shapely.box(WEST, NORTH - 300, WEST + 400, NORTH), CRS)
    (tmp_path / "zipped/__MACOSX").mkdir()
    (tmp_path / "zipped/__MACOSX/._a.shp").write_bytes(b"\0\5\26\7")
    archive = shutil.make_archive(tmp_path / "area", "zip", tmp_path / "zipped")
    assert seen(write(tmp_path / "a.tif", VALUES), archive) == 30 * 40


def test_an_area_in_a_folder_that_powershell_zipped(tmp_path):
    layer(tmp_path / "area/a.shp", shapely.box(WEST, NORTH - 300, WEST + 400, NORTH), CRS)
    with zipfile.ZipFile(tmp_path / "area.zip", "w") as archive:
        for part in (tmp_path / "area").iterdir():
            archive.write(part, f"area\\{part.name}")
    assert seen(write(tmp_path / "a.tif", VALUES), tmp_path / "area.zip") == 30 * 40


def test_a_belt_around_the_world_is_not_read_as_the_gap_between_its_ends(tmp_path):
    belt = layer(tmp_path / "tropics.gpkg", shapely.box(-179.9, -23.5, 179.9, 23.5))
    assert seen(in_degrees(tmp_path / "a.tif", 30), belt) == VALUES.size


def test_a_zipped_folder_of_two_areas_needs_a_choice(tmp_path):
    for name, width in (("a", 400), ("b", 500)):
        layer(tmp_path / f"areas/{name}.shp", shapely.box(WEST, NORTH - 300, WEST + width, NORTH), CRS)
    archive, image = shutil.make_archive(tmp_path / "z", "zip", tmp_path, "areas"), write(tmp_path / "a.tif", VALUES)
    with pytest.raises(geochange.InputError, match=r"2 vector files(.|\n)*areas/b.shp"):
        seen(image, archive)
    assert seen(image, f"{archive}|layername=b") == seen(image, f"/vsizip/{archive}/areas/b.shp") == 30 * 50


@pytest.mark.parametrize("offset", [0, 0.5], ids=["corners", "centres"])
@pytest.mark.parametrize("has_attrs", [True, False])
def test_an_array_from_stackstac_keeps_its_place_when_it_is_sliced(offset, has_attrs):
    coords = {"x": WEST + 10 * (np.arange(240) + offset), "y": NORTH - 10 * (np.arange(200) + offset), "epsg": 32633}
    attrs = {"crs": "epsg:32633", "transform": TRANSFORM} if has_attrs else {}
    array = xr.DataArray(VALUES, coords, ("band", "y", "x"), attrs=attrs)[:, 7:, 11:]
    found = geochange.open_pair(array, array)["after"]
    assert (found.rio.transform(), found.rio.crs) == (from_origin(WEST + 110, NORTH - 70, 10, 10), CRS)
