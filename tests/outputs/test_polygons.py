import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio.features
import shapely
from affine import Affine
from scipy import ndimage

from geochange.core.regions import drop_small, join_regions, label_block
from geochange.errors import OutputError
from geochange.grid import Grid
from geochange.outputs import polygons
from geochange.outputs.polygons import PolygonWriter, check_polygon_path, outline_block

UTM, PLACE = pyproj.CRS(32633).to_wkt(), Affine(10, 0, 4e5, 0, -10, 5e6)


def speckle(seed, share, shape=(60, 70)):
    return (np.random.default_rng(seed).random(shape) < share).astype("uint8")


def export(path, mask, cut, least=0, crs=UTM, place=PLACE):
    grid = Grid(*mask.shape, place, crs)
    probability = np.random.default_rng(0).uniform(0.5, 1, mask.shape).astype("float32")
    windows = grid.window.split(*cut)
    verdicts = join_regions([label_block(mask[w.slices], w, 100.0) for w in windows], least)
    with PolygonWriter(path, grid, verdicts, {1: "changed"}) as writer:
        for number in np.random.default_rng(0).permutation(len(windows)):
            w = windows[number]
            block = drop_small(mask[w.slices], verdicts[w]) if number % 2 else mask[w.slices]
            outlines = outline_block(block, probability[w.slices], block, w, verdicts[w], 100.0)
            writer.add(pickle.loads(pickle.dumps(outlines)))
        writer.finish()
    meta, _, shapes, fields = pyogrio.raw.read(path)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], fields, strict=True)), probability


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("share", [0.1, 0.35, 0.5, 0.65, 0.9, 1])
def test_each_region_is_one_valid_feature_for_any_chunking(tmp_path, monkeypatch, share):
    monkeypatch.setattr(polygons, "_BATCH_VERTICES", 2000)
    mask, outlines = speckle(1, share), []
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    for cut in [(100, 100), (7, 16)]:
        shapes, fields, probability = export(tmp_path / f"{cut[0]}.gpkg", mask, cut, least=300)
        assert len(shapes) == (np.bincount(labels.ravel())[1:] >= 3).sum() and shapely.is_valid(shapes).all()
        for shape, area, mean in zip(shapes, fields["area_m2"], fields["mean_probability"], strict=True):
            inside = rasterio.features.rasterize([shape], mask.shape, transform=PLACE) == 1
            assert np.array_equal(inside, labels == labels[inside][0]) and area == 100 * inside.sum()
            assert mean == pytest.approx(probability[inside].mean(), abs=2e-6)
        outlines.append(sorted(shapely.to_wkt(shapely.normalize(shapes))))
    assert outlines[0] == outlines[1]


@pytest.mark.parametrize(("zone", "east"), [(32633, 4e5), (32660, 7.35e5)], ids=["inland", "antimeridian"])
def test_geojson_is_in_degrees(tmp_path, zone, east):
    mask, place = speckle(2, 0.4), Affine(100, 0, east - 3000, 0, -100, 5e6)
    shapes, _, _ = export(tmp_path / "c.geojson", mask, (16, 16), crs=pyproj.CRS(zone).to_wkt(), place=place)
    assert len(shapes) == ndimage.label(mask, np.ones((3, 3)))[1] and shapely.is_valid(shapes).all()
    back = pyproj.Transformer.from_crs(4326, zone, always_xy=True).transform
    area = shapely.area(shapely.transform(shapes, lambda xy: np.column_stack(back(*xy.T)))).sum()
    assert area == pytest.approx(1e4 * mask.sum(), rel=1e-5)
    assert shapely.is_ccw(shapely.get_exterior_ring(shapely.get_parts(shapes))).all()
    assert "crs" not in json.loads((tmp_path / "c.geojson").read_text())
    assert [path.name for path in tmp_path.iterdir()] == ["c.geojson"]


@pytest.mark.parametrize("name", ["c.gpkg", "c.geojson"])
def test_no_change_is_an_empty_layer(tmp_path, name):
    assert len(export(tmp_path / name, speckle(0, 0), (32, 32))[0]) == 0


@pytest.mark.filterwarnings("error")
def test_a_plain_image_has_outlines_but_no_areas(tmp_path):
    shapes, fields, _ = export(tmp_path / "c.gpkg", speckle(0, 1), (32, 32), crs=None, place=Affine.identity())
    assert shapes[0].bounds == (0, 0, 70, 60) and np.isnan(fields["area_m2"]).all()


@pytest.mark.parametrize(("name", "words"), [("c.shp", "must end in"), ("c.geojson", "not georeferenced")])
def test_a_wrong_format_is_refused_early(name, words):
    with pytest.raises(OutputError, match=words):
        check_polygon_path(Path(name), Grid(5, 5, Affine.identity(), None))


FULL_DISK = """
import resource, sys
from test_polygons import OutputError, Path, export, speckle
for name in ("c.gpkg", "c.geojson"):
    job = speckle(0, 0.3, (150, 150)), (64, 64)
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    export(whole := Path(sys.argv[1], name), *job)
    for share in (0.01, 0.5, 0.9, 0.99999):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * whole.stat().st_size), resource.RLIM_INFINITY))
        try:
            export(Path(sys.argv[1], f"{share}{name}"), *job)
        except OutputError as error:
            print(error)
"""


def test_a_full_disk_is_one_error_and_no_noise(tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.stdout.count("Cannot write"), done.stderr) == (8, ""), done.stdout
