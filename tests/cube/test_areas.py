import pickle

import numpy as np
import pyproj
import pytest
from affine import Affine

from geochange.cube.grids.areas import PixelAreas
from geochange.grid import Grid, Window

GRIDS = {
    "utm": (32633, Affine(10, 0, 2e5, 0, -10, 5e6)),
    "drone": (32633, Affine(0.02, 0, 2e5, 0, -0.02, 5e6)),
    "degrees": (4326, Affine(0.02, 0, 10, 0, -0.02, 70)),
    "antimeridian": (32660, Affine(300, 0, 6e5, 0, -300, 6e6)),
    "web mercator": (3857, Affine(30, 0, 1e6, 0, -30, 8.4e6)),
    "feet": (2263, Affine(10, 0, 1e6, 0, -10, 2e5)),
    "pole": (3031, Affine(3000, 0, -1.5e6, 0, -3000, 1e6)),
    "rotated": (4326, Affine.translation(10, 60) @ Affine.rotation(30) @ Affine.scale(0.01, 0.01)),
}


def grid_of(crs, transform, shape=(700, 1100)):
    return Grid(*shape, transform, pyproj.CRS(crs).to_wkt())


@pytest.mark.parametrize("name", GRIDS)
def test_pixels_have_their_geodesic_area(name):
    grid = grid_of(*GRIDS[name])
    weights = PixelAreas.of(grid).weights(grid.window)
    to_degrees = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True).transform
    for row, col in [(0, 0), (699, 1099), (333, 500), *np.random.default_rng(0).integers(0, 700, (20, 2))]:
        reach = 50 if name == "drone" else 0.5  # the geodesic formula is too coarse for a square of 2 cm
        corners = col + 0.5 + reach * np.array([-1, 1, 1, -1]), row + 0.5 + reach * np.array([-1, -1, 1, 1])
        area = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*to_degrees(*grid.transform @ corners))[0]
        assert weights[row, col] == pytest.approx(abs(area) / (2 * reach) ** 2, rel=2e-4)


@pytest.mark.parametrize("name", GRIDS)
def test_totals_are_exactly_the_same_however_the_scene_is_cut(name):
    grid = grid_of(*GRIDS[name])
    areas, flags = pickle.loads(pickle.dumps(PixelAreas.of(grid))), np.random.default_rng(1).random((700, 1100)) < 0.6
    whole = areas.weights(grid.window)[flags].sum()
    for cut in [(256, 512), (700, 1100), (97, 301)]:
        assert sum(areas.total(flags[window.slices], window) for window in grid.window.split(*cut)) == whole


def test_the_whole_earth_and_a_single_pixel():
    world = grid_of(4326, Affine(0.25, 0, -180, 0, -0.25, 90), (720, 1440))
    assert PixelAreas.of(world).weights(world.window).sum() == pytest.approx(510.0656e12, rel=2e-5)
    pixel = grid_of(6933, Affine(10, 0, 0, 0, -10, 0), (1, 1))
    assert PixelAreas.of(pixel).total(np.ones((1, 1), bool), pixel.window) == pytest.approx(100)


def test_a_huge_map_with_corners_off_the_earth_is_small_to_send():
    areas = PixelAreas.of(grid_of("EPSG:3035", Affine(30, 0, -9e6, 0, -30, 16e6), (900_000, 900_000)))
    assert len(pickle.dumps(areas)) < 200_000
    assert areas.weights(Window(450_000, 450_000, 450_002, 450_002)) == pytest.approx(900, rel=1e-3)


@pytest.mark.parametrize("crs", [None, 'LOCAL_CS["site",UNIT["metre",1]]', pyproj.CRS(4326).to_wkt()])
def test_no_areas_without_a_place_on_the_earth(crs):
    assert PixelAreas.of(Grid(5, 5, GRIDS["utm"][1], crs)) is None
