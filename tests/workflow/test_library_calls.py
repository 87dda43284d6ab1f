"""The calls of `import geochange`, and what they return."""

import json
import pickle
import subprocess
import sys
import warnings

import dask.array as da
import numpy as np
import pytest
import scenes
import xarray as xr

import geochange


@pytest.fixture(scope="module")
def scene():
    return scenes.optical(shape=(300, 640))


@pytest.fixture(scope="module")
def files(scene, tmp_path_factory):
    after = scene.after.copy()
    after[1, :30] = 7
    folder, names = tmp_path_factory.mktemp("pair"), ("blue", "green", "red", "nir")
    return scenes.write_pair(folder, scene.before, after, names=names, nodata=7, scale=1e-4, offset=-0.1)


@pytest.fixture(scope="module")
def result(files):
    return geochange.detect(*files, compute={"chunk": 128})


@pytest.mark.usefixtures("narrow_cells")
def test_open_pair_is_lazy_scaled_and_named(files, scene):
    pair = geochange.open_pair(*files, compute={"chunk": 128})
    assert pair.band.values.tolist() == ["blue", "green", "red", "nir"]
    for date in pair.values():
        assert (date.dims, date.dtype, type(date.data)) == (("band", "y", "x"), np.float32, da.Array)
        assert (date.rio.crs, date.rio.transform()) == (scenes.CRS, scenes.TRANSFORM)
    np.testing.assert_allclose(pair["before"].values, scene.before * 1e-4 - 0.1, atol=1e-6)
    assert np.isnan(pair["after"][1, :30]).all()
    assert np.isfinite(pair["after"][:, 30:]).all()


def test_the_lazy_layers_are_the_written_ones(result, scene, tmp_path):
    layers = {name: tmp_path / f"{name}.tif" for name in ("mask", "difference", "probability", "delta")}
    summary = result.write(**layers)
    for name, path in layers.items():
        layer = getattr(result, name)
        assert (layer.name, type(layer.data), layer.rio.crs) == (name, da.Array, scenes.CRS)
        np.testing.assert_array_equal(layer.values, scenes.read(path))
    assert scenes.kappa(result.mask, scene.truth) > 0.9
    assert summary.pixels == result.summary.pixels
    assert summary.pixels["changed"] == (result.mask == 1).sum()
    assert summary.pixels["nodata"] == 30 * 640


def test_a_layer_or_a_result_can_travel_to_another_process(result):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result.mask))[250:].values, result.mask.values[250:])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).difference.values, result.difference.values)


@pytest.mark.usefixtures("narrow_cells")
def test_the_lazy_mask_leaves_out_small_regions(files, result, tmp_path):
    sieved = geochange.detect(*files, min_area_m2=40_000, compute={"chunk": 128}, output={"mask": tmp_path / "m.tif"})
    assert 0 < (sieved.mask == 1).sum() < (result.mask == 1).sum()
    np.testing.assert_array_equal(sieved.mask.values, scenes.read(tmp_path / "m.tif"))


def test_write_follows_the_rules_of_the_command_line(files, result, tmp_path):
    mask = tmp_path / "m.tif"
    assert [result.write(mask).status for _ in range(2)] == ["done", "up_to_date"]
    assert result.write(mask, report=tmp_path / "r.html", summary=tmp_path / "s.json").status == "done"
    assert "<html" in (tmp_path / "r.html").read_text()
    assert json.loads((tmp_path / "s.json").read_text())["notes"] == result.summary.notes
    other = geochange.detect(*files, bands=["red", "nir"])
    with pytest.raises(geochange.OutputError, match="overwrite"):
        other.write(mask)
    assert other.write(mask, overwrite=True).bands == ["red", "nir"]


def test_a_ready_made_difference_can_be_an_array(scene):
    image = np.random.default_rng(0).normal(10 * scene.truth, 1)
    assert scenes.kappa(geochange.detect(image=image).mask, scene.truth) > 0.99


def test_reprs_and_plots(result):
    assert all(word in repr(result) for word in ("change", f"{result.threshold:.5g}", "90% of the area", "640 x 300"))
    assert result.summary.statement in repr(result.summary)
    assert f"{result.mixture.changed.mean:.6g}" in repr(result.mixture)
    assert len(result.plot().axes) > len(result.mixture.plot(iteration=0).axes)
    with pytest.raises(geochange.PipelineError, match="no iteration"):
        result.plot(iteration=10_000)


def test_the_library_prints_and_warns_nothing(files, tmp_path):
    script = """if True:
        import sys, warnings
        warnings.simplefilter("default", RuntimeWarning)
        import geochange
        pair = geochange.open_pair(*sys.argv[1:])
        for dates in sys.argv[1:], pair.values(), [date.values for date in pair.values()]:
            result = geochange.detect(*dates)
            result.probability.compute(), result.plot(), geochange.fit_mixture(result.difference).plot()
            result.write("m.tif", polygons="p.gpkg", overwrite=True)
    """
    done = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.fixture(scope="module")
def drawn():
    rng = np.random.default_rng(0)
    values = np.where(
        rng.random((700, 600)) < 0.1, rng.normal(2000, 150, (700, 600)), rng.normal(1000, 100, (700, 600))
    )
    return values.round().astype("int16")


def test_fit_mixture_is_the_same_for_every_kind_of_array(drawn):
    fit = geochange.fit_mixture(drawn)
    assert (fit.changed.prior, fit.changed.mean, fit.unchanged.variance) == pytest.approx((0.1, 2000, 1e4), rel=0.02)
    lazy = da.from_array(drawn, (97, 211))
    for form in (lazy, xr.DataArray(drawn), xr.DataArray(lazy), drawn.tolist()):
        assert geochange.fit_mixture(form).trace == fit.trace


def test_fit_mixture_leaves_out_what_is_missing(drawn):
    holed = np.where(np.arange(600) < 100, -5, drawn).astype("int16")
    lazy, threshold = da.from_array(holed, 256), geochange.fit_mixture(drawn[:, 100:]).threshold
    forms = (
        np.ma.masked_less(holed, 0),
        da.ma.masked_less(lazy, 0),
        lazy[lazy > 0],
        np.where(holed < 0, np.inf, holed),
        xr.DataArray(lazy, attrs={"_FillValue": -5}),
    )
    assert [geochange.fit_mixture(form).threshold for form in forms] == pytest.approx([threshold] * 5, rel=1e-3)
    scaled = xr.DataArray(holed, attrs={"_FillValue": -5, "scale_factor": 0.5, "add_offset": 3})
    assert geochange.fit_mixture(scaled).threshold == pytest.approx(threshold / 2 + 3, rel=1e-3)


def test_fit_mixture_resolves_values_far_from_zero_that_its_sample_misses(drawn):
    image = drawn + 1e7
    image[::2] = np.nan
    assert geochange.fit_mixture(image).changed.mean - 1e7 == pytest.approx(2000, rel=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda files: geochange.fit_mixture(files[0]),
        lambda files: geochange.fit_mixture(None),
        lambda files: geochange.fit_mixture([]),
        lambda files: geochange.fit_mixture(np.full(9, np.nan)),
        lambda files: geochange.fit_mixture(np.arange(9), alpha=2),
        lambda files: geochange.fit_mixture(np.arange(9), max_iter="many"),
        lambda files: geochange.detect(files[0], "absent.tif"),
        lambda files: geochange.detect(*files, normalise="none"),
        lambda files: geochange.detect(*files).write(None),
        lambda files: geochange.detect(*files).write("m.tif", raport="r.html"),
        lambda files: geochange.open_pair(files[0], None),
        lambda files: geochange.run("absent.yaml"),
    ],
)
def test_a_wrong_call_raises_a_geochange_error(files, call):
    with pytest.raises(geochange.GeochangeError) as caught:
        call(files)
    assert "Unexpected" not in str(caught.value)


def test_plain_images_raise_no_warning_whatever_the_caller_s_filters(tmp_path):
    plain = scenes.write_pair(tmp_path, *scenes.optical()[:2], crs=None, transform=None)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert geochange.detect(*plain).write(tmp_path / "m.tif").changed_area_m2 is None


def test_a_detection_shows_what_it_learnt(tmp_path):
    before = scenes.optical(changed=0).before
    after = np.roll(2 * before + np.random.default_rng(0).integers(0, 20, before.shape, "uint16"), 3, axis=2)
    after[:, :, :25] = 0
    result = geochange.detect(*scenes.write_pair(tmp_path, before, after))
    assert (result.shift.correction, result.fill) == ((0, 3), {"before": [], "after": [0]})
    assert result.radiometry == result.summary.radiometry != {}
    assert result.notes == result.summary.notes[: len(result.notes)] != []


def test_a_pair_that_was_altered_after_opening_is_read_as_it_now_is(files):
    before, after = geochange.open_pair(*files).values()
    plain = {"preset": "bruzzone2000"}
    doubled = geochange.detect(before, after.copy(data=2 * after.data), **plain).difference
    np.testing.assert_allclose(doubled, np.linalg.norm(2 * after - before, axis=0), rtol=0.01, atol=0.005)
    np.testing.assert_array_equal(
        geochange.detect(before, after.assign_attrs(scale_factor=2), **plain).difference, doubled
    )
    moved = geochange.detect(*(date.assign_coords(x=date.x + 50) for date in (before, after)), **plain).difference
    np.testing.assert_array_equal(moved, geochange.detect(before, after, **plain).difference)
