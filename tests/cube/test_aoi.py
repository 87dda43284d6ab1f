"""Areas of interest, against a test of each pixel's centre."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from rasterio.warp import transform
from scenes import CRS, TRANSFORM, kappa, optical, write_pair

import geochange
from geochange.cube.grids.aoi import Outline
from geochange.grid import Window

SCENE = optical()
RING = shapely.Point(90.2, 70.3).buffer(50).difference(shapely.Point(80, 70).buffer(12))  # in pixels
SHAPES = [RING, shapely.box(170.2, 120.2, 260, 140.2)]


@pytest.fixture(scope="module")
def dates(tmp_path_factory):
    return write_pair(tmp_path_factory.mktemp("dates"), SCENE.before, SCENE.after)


def in_crs(shapes, crs):
    return shapely.transform(shapes, lambda at: np.transpose(transform(CRS, crs, *TRANSFORM @ tuple(at.T))))


def save(path, shapes, crs, **options):
    pyogrio.raw.write(str(path), shapely.to_wkb(shapes), [], [], crs=crs, geometry_type="Unknown", **options)
    return str(path)


def on_scene(mask):
    left, top = map(round, ~TRANSFORM @ (mask.rio.transform() @ (0, 0)))
    whole = np.full(SCENE.truth.shape, 255)
    whole[top : top + mask.shape[0], left : left + mask.shape[1]] = mask
    return whole


def centres_in(shapes):
    rows, cols = np.indices(SCENE.truth.shape) + 0.5
    return shapely.contains_xy(shapely.union_all(shapes), cols, rows)


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.geojson", "EPSG:4326"),
        ("a.gpkg", "EPSG:3035"),
        ("a.shp", CRS),
        ("a.shp.zip", "EPSG:3857"),
        ("a.kml", "EPSG:4326"),
    ],
)
def test_any_vector_file_crops_and_masks(tmp_path, dates, name, crs):
    driver = {"a.shp.zip": "ESRI Shapefile", "a.kml": "KML"}.get(name)
    mask = geochange.detect(*dates, aoi=save(tmp_path / name, in_crs(SHAPES, crs), crs, driver=driver)).mask
    assert mask.shape == (121, 160)
    assert ((on_scene(mask) != 255) != centres_in(SHAPES)).sum() <= 2
    assert kappa(on_scene(mask), SCENE.truth) > 0.9


def test_a_box_in_the_images_crs_or_in_degrees(dates):
    box = shapely.box(20, 30, 120, 90)
    assert np.array_equal(on_scene(geochange.detect(*dates, aoi=in_crs(box, CRS).bounds).mask) != 255, centres_in(box))
    bounds = in_crs(box, "EPSG:4326").bounds
    for aoi in (bounds, ",".join(map(str, bounds)), {"bounds": bounds, "crs": 4326}):
        assert geochange.detect(*dates, aoi=aoi).mask.shape == pytest.approx((60, 100), abs=2)


@pytest.mark.parametrize("bounds", [(-180, -90, 180, 90), (-120, -40, 130, 70)])
def test_an_area_that_reaches_far_beyond_the_projection(tmp_path, dates, bounds):
    aoi = save(tmp_path / "a.geojson", [shapely.box(*bounds)], "EPSG:4326")
    assert (on_scene(geochange.detect(*dates, aoi=aoi).mask) != 255).all()


def test_an_area_cut_at_the_antimeridian(tmp_path):
    (x,), (y,) = transform("EPSG:4326", "EPSG:32760", [179.99], [-17])
    pair = write_pair(tmp_path, SCENE.before, SCENE.after, crs="EPSG:32760", transform=Affine(10, 0, x, 0, -10, y))
    aoi = save(
        tmp_path / "a.geojson", [shapely.box(170, -20, 180, -10), shapely.box(-180, -20, -170, -10)], "EPSG:4326"
    )
    assert (geochange.detect(*pair, aoi=aoi).mask.values != 255).sum() == SCENE.truth.size


def test_an_area_drawn_on_the_event_still_maps_it(tmp_path):
    scene = optical(changed=0)
    scene.after[:, 50:110, 70:130] += np.array([600, 0, 900, 0], "uint16")[:, None, None]
    aoi = in_crs(shapely.box(73, 53, 127, 107), CRS).bounds
    assert (geochange.detect(*write_pair(tmp_path, *scene[:2]), aoi=aoi).mask == 1).all()


def test_an_area_that_is_all_nodata_is_refused(tmp_path):
    pair = write_pair(tmp_path, SCENE.before, SCENE.after * (np.arange(200) > 60), nodata=0)
    with pytest.raises(geochange.InputError, match="no valid pixel in the area"):
        geochange.detect(*pair, aoi=in_crs(shapely.box(5, 5, 50, 50), CRS).bounds, output={"mask": tmp_path / "m.tif"})
    assert not (tmp_path / "m.tif").exists()


def test_one_of_several_layers_must_be_chosen(tmp_path, dates):
    for layer, shape in zip(("ring", "strip"), SHAPES, strict=True):
        path = save(tmp_path / "a.gpkg", [in_crs(shape, CRS)], CRS, layer=layer)
    with pytest.raises(geochange.InputError, match="ring, strip"):
        geochange.detect(*dates, aoi=path)
    assert geochange.detect(*dates, aoi=f"{path}|layername=strip").mask.shape == (21, 30)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("shape", "crs", "cause"),
    [
        (shapely.box(900, 900, 950, 950), CRS, "does not overlap"),
        (shapely.box(900, 900, 950, 950), "EPSG:4326", "does not overlap"),
        (shapely.Point(9, 9), CRS, "no polygon"),
        (shapely.box(9.1, 9.1, 9.3, 9.3), CRS, "centre of no pixel"),
        (RING, None, "no CRS"),
    ],
)
def test_an_area_that_cannot_be_used_is_refused(tmp_path, dates, shape, crs, cause):
    with pytest.raises(geochange.InputError, match=rf"a\.shp.*{cause}"):
        geochange.detect(*dates, aoi=save(tmp_path / "a.shp", [in_crs(shape, crs or CRS)], crs))


def test_blocks_do_not_move_a_pixel_whose_centre_lies_on_the_outline():
    corners = np.array([[177.5, 133.5], [2200.5, 90.5], [2100.5, 1850.5], [60.5, 1700.5]])
    outline, scene = Outline(shapely.Polygon(corners)), Window(0, 0, 2000, 2300)
    whole = outline.covers(scene)
    for block in scene.split(512, 1024) + scene.split(1536, 700):
        np.testing.assert_array_equal(outline.covers(block), whole[block.slices])
