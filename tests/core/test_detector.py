"""The default detector on optical pairs whose true change is known."""

import json
import pickle

import numpy as np
import pytest
from detecting import run, window
from scenes import kappa, optical
from scipy import ndimage

from geochange.errors import InputError

ASH = np.array([900, 800, 700, 600])[:, None, None]


def burnt(scene, where):
    """Fire leaves little of the ground's pattern."""
    ash = ASH * np.random.default_rng(5).normal(1, 0.06, where.shape)
    return np.where(where, 0.15 * scene.after + ash, scene.after)


@pytest.mark.parametrize("share", [0.003, 0.1, 0.45, 0.7])
@pytest.mark.parametrize("seed", range(2))
def test_the_gain_is_recovered_from_rare_to_widespread_change(share, seed):
    scene = optical(seed, (300, 300), share)
    found = run(scene.before, scene.after)
    assert kappa(found.mask, scene.truth) > 0.95
    assert found.difference.describe()["gain"] == pytest.approx([1 / 1.08] * 4, rel=0.02)


def test_a_clip_that_is_nine_tenths_burnt_is_not_inverted():
    where = optical(changed=0.9).truth
    scene = optical(changed=0)
    found = run(scene.before, burnt(scene, where))
    assert kappa(found.mask, where) > 0.95


@pytest.mark.parametrize("method", ["cva", "mad"])
@pytest.mark.parametrize("burnt_share", [1, 0.997])
def test_a_wholly_burnt_clip_is_refused_with_the_ways_out(method, burnt_share):
    scene = optical(changed=0)
    where = optical(1, changed=burnt_share).truth | (burnt_share == 1)
    # Each band gets noise of its own, or the burn would be only a mixing of bands, which MAD is meant to undo.
    after = burnt(scene, where) + np.random.default_rng(0).normal(0, 25, scene.after.shape)
    try:
        assert run(scene.before, after, method=method).mask[where].mean() > 0.95
        assert burnt_share < 1, "with no island to learn from, nothing can be told"
    except InputError as refusal:
        assert all(word in str(refusal) for word in ("target", "examples", "aoi"))


def test_the_analyst_overrules_the_refusal():
    scene = optical(changed=0)
    after = burnt(scene, ~scene.truth)
    unnormalised = run(scene.before, after, normalize=False)
    assert unnormalised.mask.mean() > 0.95
    assert "gain" not in unnormalised.difference.describe()
    assert run(scene.before, after, threshold=3.0).decision.overruled


def test_a_blank_date_is_refused():
    before = optical().before
    with pytest.raises(InputError, match="No ground looks unchanged"):
        run(before, np.full_like(before, 7))


def test_of_two_grounds_that_moved_alike_the_one_that_kept_its_texture_is_stable():
    before, _, where = optical(shape=(240, 240), changed=0.7)
    rng = np.random.default_rng(0)
    smoothed = ndimage.gaussian_filter(before * 1.0, (0, 3, 3))
    after = np.where(where, smoothed - 300, before + 300) + rng.normal(0, 25, before.shape)
    assert kappa(run(before, after).mask, where) > 0.9


def test_a_calm_sea_is_not_taken_for_the_only_stable_ground():
    before, after, truth = optical(shape=(200, 400))
    rng = np.random.default_rng(0)
    before[:, :, :260], after[:, :, :260] = rng.normal(300, 8, (4, 200, 260)), rng.normal(400, 14, (4, 200, 260))
    truth[:, :260] = False
    assert kappa(run(before, after).mask, truth) > 0.95


@pytest.mark.parametrize("bands", [1, 2, 4])
def test_noise_alone_is_no_change(bands):
    found = run(*optical(changed=0, bands=bands)[:2])
    assert (found.decision.verdict, found.decision.threshold) == ("no_change", None)
    assert not found.mask.any()
    assert not found.decision.probability(found.image).any()


def test_a_small_event_that_the_sample_missed_is_found():
    before, after, truth = optical(shape=(900, 900), changed=0)
    truth[200:220, 200:220] = True
    after[:, truth] -= 500
    assert kappa(run(before, after, stride=300).mask, truth) > 0.95


def test_a_road_one_pixel_wide_is_kept_and_no_wider():
    before, after, truth = optical(changed=0)
    truth[40], truth[:, 90] = True, True
    after[:, truth] += 900
    assert kappa(run(before, after).mask, truth) > 0.97


def test_a_second_kind_of_change_is_found_beside_the_main_one():
    before, after, truth = optical()
    other = np.zeros_like(truth)
    other[60:80, 60:90] = True
    other &= ~truth
    after = after + other * np.array([-500, 600, -400, 700])[:, None, None]
    assert run(before, after).mask[other].mean() > 0.95


def test_identical_dates_are_no_change_and_an_edit_of_them_is_found():
    before, after, truth = optical()
    assert run(before, before).decision.verdict == "no_change"
    assert kappa(run(before, np.where(truth, after, before)).mask, truth) > 0.97


@pytest.mark.parametrize("method", ["cva", "mad"])
@pytest.mark.parametrize("fault", ["repeated", "constant", "zero", "saturated", "enormous"])
def test_a_faulty_band_or_pixel_is_harmless(method, fault):
    scene = optical()
    before, after = scene.before.astype("float32"), scene.after.astype("float32")
    if fault in ("saturated", "enormous"):
        after[:, 5:9, 5:9] = 65535 if fault == "saturated" else 1e30
    else:
        for date in (before, after):
            date[0] = {"repeated": date[1], "constant": 1000, "zero": 0}[fault]
    assert kappa(run(before, after, method=method).mask, scene.truth) > 0.95


@pytest.mark.parametrize("scale", [1e-8, 1e6])
def test_neither_the_unit_nor_the_order_of_the_dates_matters(scale):
    before, after, _ = optical()
    assert kappa(run(after * scale, before * scale).mask, run(before, after).mask) > 0.995


def test_missing_pixels_leave_no_edge():
    before, after, truth = optical()
    valid = np.ones_like(truth)
    valid[::9], valid[:, :50] = False, False
    found = run(before, after, valid)
    assert np.array_equal(found.mask == 255, ~valid)
    assert kappa(found.mask, truth) > 0.98
    assert np.array_equal(np.isnan(found.difference.delta(window(before, after, valid))).all(axis=0), ~valid)


def test_delta_is_the_change_in_the_units_of_the_first_date():
    before, after, truth = optical()
    delta = run(before, after).difference.delta(window(before, after))
    assert delta[:, truth].mean(axis=1) == pytest.approx([500, -600, 400, -700], abs=15)
    assert delta[:, ~truth].mean(axis=1) == pytest.approx([0] * 4, abs=3)


SETTINGS = [{}, {"method": "mad"}, {"method": "index"}, {"sar": "amplitude"}, {"published": True}, {"normalize": False}]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_halo_covers_all_that_a_pixel_depends_on(settings):
    before, after, _ = optical(bands=2)
    valid = np.random.default_rng(0).random(before.shape[1:]) > 0.05
    found = run(before, after, valid, **settings)
    difference, halo = pickle.loads(pickle.dumps(found.difference)), found.difference.halo
    part = difference.of(window(before, after, valid, 52 - halo, 72 - halo, 60 + 2 * halo))
    np.testing.assert_allclose(part[halo : halo + 60, halo : halo + 60], found.image[52:112, 72:132], rtol=1e-4)
    json.dumps(difference.describe(), allow_nan=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (3, 2), (12, 12)])
@pytest.mark.parametrize("flat", [False, True])
def test_a_tiny_or_flat_scene_gets_a_defined_answer(settings, shape, flat):
    before, after, _ = optical(shape=shape, changed=0, bands=2)
    if flat:
        before[:], after[:] = 7, 7
    found = run(before, after, **settings)
    assert np.isfinite(found.image).all()
    assert np.isfinite(found.decision.probability(found.image)).all()
    assert not (flat and found.mask.any())


def test_a_cube_of_many_bands():
    before, after, truth = optical(shape=(100, 100), bands=60)
    assert kappa(run(before, after).mask, truth) > 0.98


def test_no_valid_pixel_is_refused():
    before, after, truth = optical()
    with pytest.raises(InputError, match="valid"):
        run(before, after, np.zeros_like(truth))
