"""Inputs on other grids, against exact area means and against GDAL's warper."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject, transform
from scenes import CRS, TRANSFORM, kappa, optical, texture, write, write_pair
from scipy import ndimage

import geochange

SHAPE = 60, 70


def opened(folder, after, shape=SHAPE, keys=None, **profile):
    """`after` as it is read beside a `before` on the usual grid."""
    before = write(folder / "before.tif", np.ones(shape, "float32"))
    return geochange.open_pair(before, write(folder / "after.tif", after, **profile), **keys or {})["after"][0]


def area_means(values, place, output, shape):
    """By the lengths that rows, and columns, have in common."""

    def shares(origin, step, count, stored):
        lines = origin + step * np.arange(count + 1)
        low, high = np.minimum(lines[:-1], lines[1:])[:, None], np.maximum(lines[:-1], lines[1:])[:, None]
        common = (np.minimum(high, np.arange(stored) + 1) - np.maximum(low, np.arange(stored))).clip(0)
        common[common < 1e-6] = 0
        return common / common.sum(1, keepdims=True)

    step = ~place @ output
    down, across = shares(step.f, step.e, shape[0], len(values)), shares(step.c, step.a, shape[1], values.shape[1])
    return down @ values @ across.T


def parallel(across, down, shift=0.0):
    """A grid of `across` by `down` pixels to each of the usual grid's, which it covers. Negative runs backwards."""
    shape = [int(np.ceil(abs(ratio) * (side + 2 * shift))) for ratio, side in zip((down, across), SHAPE, strict=True)]
    corner = [side + shift if ratio < 0 else -shift for ratio, side in zip((across, down), SHAPE[::-1], strict=True)]
    return shape, TRANSFORM @ Affine.translation(*corner) @ Affine.scale(1 / across, 1 / down)


PARALLEL = {
    "sub-pixel offset": (1, 1, 0.3),
    "half a percent coarser": (0.995, 0.995, 1),
    "twice as fine": (2, 2),
    "twice as fine, offset": (2, 2, 0.3),
    "one and a half": (1.5, 1.5),
    "oblong pixels": (2, 3),
    "south up": (1, -1),
    "south up and finer": (2.5, -2.5, 0.7),
    "mirrored": (-1, 1),
    "thirty times": (30, 30),
    "nearly thirty times": (29.7, 29.7, 0.4),
}


@pytest.mark.parametrize("case", PARALLEL)
def test_parallel_grids_give_area_means_and_lose_any_pixel_with_a_hole(tmp_path, case):
    shape, place = parallel(*PARALLEL[case])
    rng = np.random.default_rng(0)
    values, holes = rng.integers(1000, 5000, shape, "uint16"), rng.random(shape) < 40 / np.prod(shape)
    found = opened(tmp_path, np.where(holes, 7, values), transform=place, nodata=7)
    assert (found.shape, found.rio.transform()) == (SHAPE, TRANSFORM)
    lost = area_means(holes, place, TRANSFORM, SHAPE)
    assert np.isnan(found.values[lost > 0.011]).all()
    assert not np.isnan(found.values[lost == 0]).any()
    expected = area_means(values, place, TRANSFORM, SHAPE)
    np.testing.assert_allclose(found.values[lost == 0], expected[lost == 0], atol=40)  # a hundredth of a pixel
    assert np.abs(found.values - expected)[lost == 0].mean() < 0.5


def elsewhere(case, shape=SHAPE):
    """The shape and profile of a grid that covers the usual one."""
    kind, fineness = case
    if isinstance(kind, int):
        side = int(np.hypot(*shape) * fineness) + 8
        turn = Affine.translation(shape[1] / 2, shape[0] / 2) @ Affine.rotation(kind) @ Affine.scale(1 / fineness)
        return (side, side), {"crs": CRS, "transform": TRANSFORM @ turn @ Affine.translation(-side / 2, -side / 2)}
    around = rasterio.transform.array_bounds(shape[0] + 8, shape[1] + 8, TRANSFORM @ Affine.translation(-4, -4))
    size = [int((side + 8) * fineness) for side in shape[::-1]]
    place, width, height = calculate_default_transform(CRS, kind, *size, *around)
    return (height, width), {"crs": kind, "transform": place}


WARPED = [(30, 1), (90, 1), (-12, 2.6), ("EPSG:32632", 1.02), ("EPSG:4326", 1.1), ("EPSG:3857", 3), ("EPSG:4326", 30)]


@pytest.mark.parametrize("case", WARPED, ids=str)
def test_other_grids_agree_with_gdal(tmp_path, case):
    shape, profile = elsewhere(case)
    small = texture(np.random.default_rng(0), [int(side / case[1]) for side in shape], 4)
    values = ndimage.zoom(small, np.divide(shape, small.shape), order=1).astype("float32")
    expected = np.full(SHAPE, np.nan, "float32")
    places = {"src_crs": profile["crs"], "src_transform": profile["transform"], "dst_transform": TRANSFORM}
    method = Resampling.average if case[1] > 2 else Resampling.bilinear
    reproject(values, expected, dst_crs=CRS, resampling=method, **places)
    found = opened(tmp_path, values, **profile)
    assert found.shape == SHAPE
    assert np.abs(found.values - expected).max() < 0.05  # a tenth of a pixel out of place would give more


@pytest.mark.parametrize("case", WARPED[:-1], ids=str)
def test_a_ramp_lands_where_its_coordinates_say(tmp_path, case):
    shape, profile = elsewhere(case)
    rows, cols = np.indices(shape).reshape(2, -1) + 0.5
    x, y = transform(profile["crs"], CRS, *profile["transform"] @ (cols, rows))
    col, row = ~TRANSFORM @ (np.array(x), np.array(y))
    found = opened(tmp_path, (col + 2 * row + 500).reshape(shape).astype("float32"), **profile)
    rows, cols = np.indices(SHAPE) + 0.5
    np.testing.assert_allclose(found, cols + 2 * rows + 500, atol=0.01)


def test_noise_is_averaged_when_a_reprojection_coarsens(tmp_path):
    shape, profile = elsewhere(("EPSG:4326", 6))
    assert opened(tmp_path, np.random.default_rng(0).normal(9, 1, shape).astype("float32"), **profile).std() < 0.2


@pytest.mark.parametrize("case", [(0, 1.5), (0, 2), (25, 1), (25, 2.2), (3, 4.5), ("EPSG:4326", 1.3)], ids=str)
@pytest.mark.usefixtures("narrow_cells")
def test_chunks_change_no_bit(tmp_path, case):
    shape, profile = elsewhere(case, (300, 560))
    values = np.random.default_rng(0).random(shape, "float32")
    values[values < 0.001] = np.nan
    small, large = (opened(tmp_path, values, (300, 560), {"compute": {"chunk": n}}, **profile) for n in (16, 4096))
    assert small.data.npartitions > large.data.npartitions
    np.testing.assert_array_equal(small, large)


MASK_GRIDS = [(0, 1), (0, 0.5), (0, 1 / 3.3), (0, 1.5), (0, 7), (20, 1), (45, 3), (20, 0.3), ("EPSG:4326", 1)]


@pytest.mark.parametrize("buffer", [0, 3])
@pytest.mark.parametrize("case", MASK_GRIDS, ids=str)
def test_a_mask_on_any_grid_removes_what_it_touches_and_a_buffer(tmp_path, case, buffer):
    shape, profile = elsewhere(case)
    cloud = np.random.default_rng(1).random(shape) < 25 / np.prod(shape)
    mask = {"path": write(tmp_path / "cloud.tif", cloud.astype("uint8"), **profile), "values": [1], "buffer": buffer}
    before, after = write_pair(tmp_path, *[np.ones(SHAPE, "uint8")] * 2)
    found = np.isnan(geochange.open_pair(before, {"path": after, "mask": mask})["after"].values[0])

    def on_output(points):
        ground = transform(profile["crs"], CRS, *profile["transform"] @ tuple(points.T))
        return np.transpose(~TRANSFORM @ tuple(np.array(ground)))

    rows, cols = np.nonzero(cloud)
    clouds = shapely.transform(shapely.union_all(shapely.box(cols, rows, cols + 1, rows + 1)), on_output)
    rows, cols = np.indices(SHAPE)
    reach = shapely.box(cols - buffer, rows - buffer, cols + 1 + buffer, rows + 1 + buffer)
    shared, gap = shapely.area(shapely.intersection(reach, clouds)), shapely.distance(reach, clouds)
    is_parallel = case[0] == 0
    assert found[shared > (0.011 if is_parallel else 0.15)].all()
    assert not found[shared == 0 if is_parallel else gap > 0.5].any()


def test_the_coarser_grid_is_the_output_whichever_date_has_it(tmp_path):
    scene = optical()
    means = scene.after.reshape(4, 80, 2, 100, 2).mean((2, 4)).astype("uint16")
    fine = write(tmp_path / "fine.tif", scene.before[:, 10:, 20:], transform=TRANSFORM @ Affine.translation(20, 10))
    coarse = write(tmp_path / "coarse.tif", means, transform=TRANSFORM @ Affine.scale(2))
    for dates in ((fine, coarse), (coarse, fine)):
        result = geochange.detect(*dates)
        assert result.mask.rio.transform() == TRANSFORM @ Affine.translation(20, 10) @ Affine.scale(2)
        assert kappa(result.mask, scene.truth[10::2, 20::2]) > 0.8
        assert any("fine.tif is resampled" in note for note in result.summary.notes)


@pytest.mark.parametrize(("offset", "is_resampled"), [(0.008, False), (0.02, True)])
def test_grids_that_agree_to_a_hundredth_of_a_pixel_are_not_resampled(tmp_path, offset, is_resampled):
    scene, place = optical(), Affine(1e-4, 0, 12, 0, -1e-4, 45)
    before = write(tmp_path / "a.tif", scene.before, crs="EPSG:4326", transform=place)
    after = write(tmp_path / "b.tif", scene.after, crs="OGC:CRS84", transform=place @ Affine.translation(offset, 0))
    assert np.array_equal(geochange.open_pair(before, after)["after"], scene.after) != is_resampled
    assert bool(geochange.detect(before, after).summary.notes) == is_resampled


def test_scenes_either_side_of_the_antimeridian(tmp_path):
    (x,), (y,) = transform("EPSG:4326", "EPSG:32760", [179.995], [-17])
    scene, place = optical(), Affine(10, 0, x, 0, -10, y)
    before = write(tmp_path / "a.tif", scene.before, crs="EPSG:32760", transform=place)
    (east,), (north,) = transform("EPSG:4326", "EPSG:32701", [179.994], [-16.999])
    grids = {"EPSG:32701": Affine(10, 0, east, 0, -10, north), "EPSG:4326": Affine(8e-5, 0, 179.994, 0, -8e-5, -16.999)}
    for crs, other in grids.items():
        moved = np.zeros((4, 220, 280), "uint16")
        reproject(scene.after, moved, src_crs="EPSG:32760", src_transform=place, dst_crs=crs, dst_transform=other)
        mask = geochange.detect(before, write(tmp_path / "b.tif", moved, crs=crs, transform=other, nodata=0)).mask
        assert mask.shape == scene.truth.shape
        assert (mask == 255).mean() < 0.05
        assert kappa(mask, scene.truth) > 0.8


@pytest.mark.parametrize("coregister", ["auto", "none"])
def test_a_shift_is_reported_and_corrected_on_request(tmp_path, coregister):
    scene = optical()
    dates = write_pair(tmp_path, scene.before[:, 3:, :-2], scene.after[:, :-3, 2:])
    result = geochange.detect(*dates, coregister=coregister)
    assert (result.summary.shift["rows"], result.summary.shift["cols"]) == pytest.approx((3, -2), abs=0.2)
    assert (result.mask.shape, result.mask.rio.transform()) == ((157, 198), TRANSFORM)
    assert (kappa(result.mask, scene.truth[3:, :-2]) > 0.92) == (coregister == "auto")
