"""Sides of several scenes, against composites that numpy makes of the same pixels."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import scenes
import xarray as xr
from clusters import local_cluster
from scenes import TRANSFORM, kappa, read, write

import geochange
from geochange.config.load import build_job
from geochange.errors import GeochangeError
from geochange.sources.acquisitions import orbit_in_name, time_in_name
from geochange.workflow.plan import make_plan
from geochange.workflow.starter import starter_pipeline

NAMES = ("blue", "green", "red", "nir")
LANDSAT = Path(__file__).parents[2] / "data_samples/landsat"


def series(folder, shape=(160, 200), count=3, **profile):
    """Each scene has a masked cloud over its own columns, and the first also one that its mask missed."""
    scene, rng, seen = scenes.optical(shape=shape), np.random.default_rng(1), {}
    for side, month in (("before", 6), ("after", 8)):
        stack = (getattr(scene, side) + rng.integers(0, 30, (count, 4, *shape))).astype("uint16")
        clouds = np.zeros((count, *shape), bool)
        stack[0, :, :40, -50:] += 4000
        for k in range(count):
            clouds[k, :, 30 * k : 30 * k + 30] = clouds[k, -10:, :10] = stack[k, :, :, 30 * k : 30 * k + 30] = 1
            write(folder / side / f"2024-{month:02}-1{k}.tif", stack[k], names=NAMES, **profile)
            write(folder / "clouds" / f"2024-{month:02}-1{k}.tif", clouds[k].astype("uint8"), **profile)
        seen[side] = np.where(clouds[:, None], np.nan, stack)
    mask = {"path": f"{folder}/clouds/{{stem}}.tif", "values": [1], "buffer": 0}
    return scene, seen, [{"path": f"{folder}/{side}/*.tif", "mask": mask} for side in seen]


def median(stack):
    with warnings.catch_warnings(action="ignore"):
        return np.nanmedian(stack, 0)


@pytest.mark.parametrize("profile", [{}, {"tiled": True}])
def test_open_pair_gives_the_median_of_what_each_scene_sees(tmp_path, profile):
    _, seen, sides = series(tmp_path, (600, 1100), count=4, **profile)
    pair = geochange.open_pair(*sides)
    assert pair["after"].chunks and list(pair.band.values) == list(NAMES)
    for side in seen:
        np.testing.assert_array_equal(pair[side], median(seen[side]))
    part = geochange.open_pair(*sides, aoi=[509_000, 4_994_500, 510_500, 4_995_500])
    np.testing.assert_array_equal(part["after"], median(seen["after"])[:, 450:550, 900:1050])


def test_clouds_do_no_harm_and_the_scenes_are_recorded(tmp_path):
    scene, seen, sides = series(tmp_path)
    summary = geochange.detect(*sides).write(tmp_path / "m.tif")
    medians = (write(tmp_path / f"{side}.tif", median(seen[side]).astype("float32"), names=NAMES) for side in seen)
    np.testing.assert_array_equal(mask := read(tmp_path / "m.tif"), geochange.detect(*medians).mask)
    assert (mask[:40, -50:] == scene.truth[:40, -50:]).mean() > 0.95
    assert summary.pixels["nodata"] == summary.nodata_by_cause["cloud"] == 100
    days = [f"2024-08-1{k}" for k in range(3)]
    assert summary.scenes["after"] == [{"date": day, "path": f"{tmp_path}/after/{day}.tif"} for day in days]


def test_sides_that_overlap_in_time_are_noted(tmp_path):
    series(tmp_path)
    notes = geochange.detect(tmp_path / "[ab]*/*-1[01].tif", tmp_path / "after/*.tif").summary.notes
    assert any("Before has a scene of 2024-08-11, and after one of 2024-08-10" in note for note in notes)


def test_init_takes_patterns(tmp_path):
    series(tmp_path)
    assert "median of 3 scenes" in starter_pipeline(f"{tmp_path}/before/*.tif", f"{tmp_path}/after/*.tif")


@pytest.mark.usefixtures("narrow_cells")
def test_order_chunks_and_clusters_change_no_bit(tmp_path):
    _, _, sides = series(tmp_path, (600, 1100))
    expected = geochange.detect(*sides).difference.values
    listed = [side | {"path": sorted(Path(side["path"]).parent.glob("*"), reverse=True)} for side in sides]
    np.testing.assert_array_equal(geochange.detect(*listed, compute={"chunk": 100, "workers": 1}).difference, expected)
    with local_cluster(1, threads=2) as cluster:
        output = {"mask": tmp_path / "m.tif", "difference": tmp_path / "d.tif", "delta": tmp_path / "delta.tif"}
        geochange.detect(*sides, compute={"scheduler": cluster.scheduler_address}, output=output)
    np.testing.assert_array_equal(read(tmp_path / "d.tif"), expected)


def test_a_batch_takes_lists_and_a_new_scene_makes_a_pair_stale(tmp_path):
    series(tmp_path / "a")
    pairs = [{"name": "a"}, {"name": "b", "before": "a/before/2024-06-11.tif", "after": "a/after/*1.tif"}]
    keys = {"before": ["{name}/before/*0.tif", {"path": "{name}/before/*[12].tif"}], "after": "{name}/after/*.tif"}
    (tmp_path / "p.yaml").write_text(json.dumps(keys | {"pairs": pairs, "output": {"mask": "{name}.tif"}}))
    assert [len(pair.scenes["before"]) for pair in geochange.run(tmp_path / "p.yaml")] == [3, 1]
    assert [pair.status for pair in geochange.run(tmp_path / "p.yaml")] == ["up_to_date"] * 2
    shutil.copy(tmp_path / "a/after/2024-08-12.tif", tmp_path / "a/after/2024-08-20.tif")
    assert [pair.status for pair in geochange.run(tmp_path / "p.yaml", overwrite=True)] == ["done", "up_to_date"]


def test_tiles_join_across_zones(tmp_path):
    scene = scenes.optical()
    write(tmp_path / "after/west.tif", scene.after[..., :120])
    place = TRANSFORM @ TRANSFORM.translation(100, 0)
    east, moved = rasterio.warp.reproject(
        scene.after[..., 100:], src_crs=scenes.CRS, src_transform=place, dst_crs="EPSG:32634", dst_nodata=0
    )
    write(tmp_path / "after/z.tif", east, crs="EPSG:32634", transform=moved, nodata=0)
    mask = geochange.detect(write(tmp_path / "before.tif", scene.before), tmp_path / "after/*.tif").mask
    assert mask.shape == scene.truth.shape and (mask == 255).mean() < 0.02
    assert kappa(mask, scene.truth) > 0.85


def test_overlapping_tiles_of_one_pass_count_once(tmp_path):
    ground = scenes.optical().before
    for name, values, left in (
        ("20240601_a", 7000, 0),
        ("20240601_b", 7000, 1),
        ("20240605", 0, 0),
        ("20240609", 0, 0),
    ):
        write(tmp_path / f"{name}.tif", ground + values, transform=TRANSFORM @ TRANSFORM.translation(left, 0))
    pair = geochange.open_pair(tmp_path / "*.tif", tmp_path / "20240605.tif")
    np.testing.assert_array_equal(pair["before"], ground)


def test_untagged_fill_and_the_order_of_bands_are_each_scenes_own(tmp_path):
    ground = scenes.optical().before
    write(tmp_path / "a.tif", np.where(np.arange(200) < 70, 0, ground), names=NAMES)
    write(tmp_path / "b.tif", ground[::-1], names=NAMES[::-1])
    np.testing.assert_array_equal(geochange.open_pair(tmp_path / "?.tif", tmp_path / "a.tif")["before"], ground)


def test_a_pattern_for_each_band(tmp_path):
    ground = scenes.optical().before
    for day in (1, 3):
        for band, code in ((2, "B04"), (3, "B08")):
            write(tmp_path / "[x]" / f"2024060{day}_{code}.tif", ground[band] + day)
    side = {"bands": {"red": tmp_path / "[x]/*_B04.tif", "nir": tmp_path / "[x]/*_B08.tif"}}
    pair = geochange.open_pair(side, side | {"composite": "last"})
    np.testing.assert_array_equal([pair["before"], pair["after"]], [ground[2:] + 2, ground[2:] + 3])
    with pytest.raises(GeochangeError, match="pattern for each band"):
        geochange.open_pair(tmp_path / "[x]/*.tif", tmp_path / "[x]/*.tif")


def test_a_folder_of_products(tmp_path):
    first, last = sorted(LANDSAT.glob("LC08*"))
    shutil.copytree(first, tmp_path / "both" / first.name)
    shutil.make_archive(tmp_path / "both" / last.name, "tar", last)
    expected, found = geochange.open_pair(first, last), geochange.open_pair(tmp_path / "both", last)
    np.testing.assert_allclose(found["before"], median([expected["before"], expected["after"]]), rtol=1e-6)


def test_an_array_with_a_time_dimension(tmp_path):
    _, seen, _ = series(tmp_path)
    times = np.array([f"2024-{month}-1{k}" for month in ("06", "08") for k in range(3)], "datetime64[ns]")
    coords = {"time": times, "band": list(NAMES)}
    cube = xr.DataArray(np.concatenate(list(seen.values())), coords, ("time", "band", "y", "x"))
    for given in (cube, cube.chunk(time=2, y=70).to_dataset("band")):
        pair = geochange.open_pair(given.sel(time="2024-06"), {"path": given, "date": "2024-08-11/2024-08-12"})
        np.testing.assert_array_equal(pair["before"], median(seen["before"]))
        np.testing.assert_array_equal(pair["after"], median(seen["after"][1:]))


@pytest.mark.parametrize("variables", [["nir"], ["red", "nir"]])
@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_a_file_with_a_time_axis(tmp_path, variables, ending):
    stack = np.stack([scenes.optical(seed).before for seed in range(4)]).astype("int16")
    time = xr.Variable("time", [0.0, 4, 9, 70], {"units": "days since 2024-06-01"})
    axes = {
        axis: (axis, start + step * (np.arange(size) + 0.5), {"standard_name": f"projection_{axis}_coordinate"})
        for axis, start, step, size in (("y", scenes.NORTH, -10, 160), ("x", scenes.WEST, 10, 200))
    }
    bands = {name: (("time", "y", "x"), stack[:, k], {"scale_factor": 0.5}) for k, name in enumerate(variables)}
    xr.Dataset(bands, {"time": time, **axes}).to_netcdf(path := tmp_path / "cube.nc", engine="scipy")
    if ending == "zarr":
        to_zarr(path, path := tmp_path / "cube.zarr")
    pair = geochange.open_pair({"path": path, "date": "2024-06-01/2024-06-30"}, {"path": path, "date": "2024-08-10"})
    order = [variables.index(name) for name in pair.band.values] if len(variables) > 1 else [0]
    for _ in range(20):  # threads that read one netCDF file at once would mix their pixels, now and then
        np.testing.assert_array_equal(pair["before"].compute(), median(stack[:3, order]) / 2)
    np.testing.assert_array_equal(pair["after"], stack[3, order] / 2)
    plan = make_plan(build_job({"before": path, "after": path}))
    assert path in plan.local_inputs or plan.fingerprint is None


def test_the_bands_of_a_cube_are_not_taken_for_its_scenes(tmp_path):
    time = xr.Variable("time", [0.0, 4], {"units": "days since 2024-06-01"})
    cube = xr.Dataset({"values": (("time", "band", "y", "x"), np.ones((2, 3, 20, 20), "int16"))}, {"time": time})
    cube.to_netcdf(tmp_path / "cube.nc", engine="scipy")
    to_zarr(tmp_path / "cube.nc", path := tmp_path / "cube.zarr")
    with pytest.raises(geochange.InputError, match="has the axes time, band"):
        geochange.open_pair(path, path)


def to_zarr(netcdf, folder):
    """Version 2 of the format, with one plain chunk for each variable, as xarray lays it out."""
    folder.mkdir()
    (folder / ".zgroup").write_text('{"zarr_format": 2}')
    for name, variable in xr.load_dataset(netcdf, engine="scipy", decode_cf=False).variables.items():
        (folder / name).mkdir()
        array = {"shape": variable.shape, "chunks": variable.shape, "dtype": variable.values.dtype.str, "order": "C"}
        unused = dict.fromkeys(("compressor", "fill_value", "filters"))
        attrs = {key: np.asarray(value).item() for key, value in variable.attrs.items() if key != "_FillValue"}
        (folder / name / ".zarray").write_text(json.dumps(array | unused | {"zarr_format": 2}))
        (folder / name / ".zattrs").write_text(json.dumps(attrs | {"_ARRAY_DIMENSIONS": variable.dims}))
        (folder / name / ".".join("0" * variable.ndim)).write_bytes(variable.values.tobytes())


def test_radar_keeps_to_one_orbit(tmp_path):
    def scene(side, orbit, level):
        name = f"S1A_IW_GRDH_1SDV_20240419T045904_20240419T045916_{orbit:06}_067DF2.tif"
        return write(tmp_path / side / name, scenes.radar().before * level)

    before = [scene("before", 53498, 1), scene("before", 53498 + 175, 3), scene("before", 53500, 50)]
    pair = geochange.open_pair(before, scene("after", 53498 + 350, 1), sar="power")
    np.testing.assert_allclose(pair["before"], 2 * pair["after"], rtol=1e-6)
    with pytest.raises(GeochangeError, match="share no relative orbit: before has 51, 53; after has 60"):
        geochange.open_pair(before, scene("after", 53507, 1), sar="power")


def test_a_damaged_scene_fails_the_job_by_name(tmp_path):
    _, _, sides = series(tmp_path)
    damaged = tmp_path / "after/2024-08-11.tif"
    rasterio.shutil.copy(tmp_path / "after/2024-08-10.tif", damaged, driver="COG")
    damaged.write_bytes(damaged.read_bytes()[:50_000])
    with pytest.raises(GeochangeError, match=r"Cannot read .*2024-08-11\.tif"):
        geochange.detect(*sides, output={"mask": tmp_path / "m.tif"})
    assert not (tmp_path / "m.tif").exists()


@pytest.mark.parametrize(
    ("before", "words"),
    [
        ("later/*.tif", r"later/\*.tif .* matches no file"),
        ({"path": ["a.tif", "b.tif"], "composite": "last"}, "a.tif has no date"),
        (["a.tif", "three.tif"], "three.tif .* different bands"),
        (["a.tif", "scaled.tif"], "not in one unit"),
        (["a.tif", {"path": "b.tif", "dat": 1}], "scene 2, dat: is no key"),
        ({"path": "a.tif", "date": "2024-02-30"}, "not a day of the calendar"),
    ],
)
def test_refusals(tmp_path, monkeypatch, before, words):
    monkeypatch.chdir(tmp_path)
    ground = scenes.optical().before
    for name, values, scale in (("a", ground, 1), ("b", ground, 1), ("three", ground[:3], 1), ("scaled", ground, 1e-4)):
        write(f"{name}.tif", values, scale=scale)
    with pytest.raises(GeochangeError, match=words):
        geochange.detect(before, "a.tif")


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("a/S2A_MSIL2A_20240810T101559_N0511_R065_T33TUM_20240901T120000.tif", "2024-08-10"),
        ("LC08_L2SP_190028_20240810_20240815_02_T1.tif", "2024-08-10"),
        ("HLS.S30.T33TUM.2024223T101559.v2.0.B04.tif", "2024-08-10"),
        ("2024-08-10/red.tif", "2024-08-10"),
        ("export-0000020240-0020240810.tif", None),
        ("tile_20241399.tif", None),
    ],
)
def test_dates_in_names(name, day):
    assert str(time_in_name(name))[:10] == str(day)
    assert orbit_in_name(name) is None


def test_a_pattern_that_matches_cloud_layers_says_what_to_do(tmp_path):
    series(tmp_path)
    write(tmp_path / "before/2024-06-10_SCL.tif", np.full((160, 200), 4, "uint8"), names=("SCL",))
    with pytest.raises(GeochangeError, match=r"_SCL.tif holds only quality.*\n.*narrow the pattern"):
        geochange.detect(f"{tmp_path}/before/*.tif", f"{tmp_path}/after/*.tif")
