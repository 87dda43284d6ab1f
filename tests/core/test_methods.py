"""The published method, radar, an index and MAD."""

import numpy as np
import pytest
from detecting import run, window
from scenes import kappa, optical, radar

from geochange.errors import InputError

PAPER = {"published": True, "normalize": False, "no_change_test": False}


def test_the_published_image_is_the_plain_magnitude_and_each_pixel_stands_alone():
    before, after, _ = optical()
    found = run(before, after, **PAPER)
    np.testing.assert_allclose(found.image, np.linalg.norm(after * 1.0 - before, axis=0), rtol=1e-6)
    assert np.array_equal(found.mask, found.image > found.decision.threshold)
    assert not found.decision.overruled


def test_the_published_radar_image_is_the_absolute_log_ratio():
    before, after, _ = radar()
    found = run(before, after, sar="power", **PAPER)
    np.testing.assert_allclose(found.image, np.abs(10 * np.log10(after / before))[0], atol=1e-4)


@pytest.mark.parametrize("bands", [1, 2])
def test_radar_gives_one_map_in_any_unit(bands):
    scenes = {unit: radar(bands=bands, unit=unit) for unit in ("power", "amplitude", "db")}
    masks = [run(scene.before, scene.after, sar=unit).mask for unit, scene in scenes.items()]
    assert kappa(masks[0], scenes["power"].truth) > 0.93
    assert min(kappa(mask, masks[0]) for mask in masks) > 0.998


@pytest.mark.parametrize(("share", "decibels"), [(0.2, -3), (0.2, 3), (0.7, -3), (0.7, -10)])
def test_a_faint_or_wide_radar_change_is_found(share, decibels):
    before, after, truth = radar(changed=share, decibels=decibels)
    assert kappa(run(before, after, sar="power").mask, truth) > 0.85


def test_speckle_under_another_calibration_is_no_change():
    before, after, _ = radar(changed=0)
    found = run(before, after * 2, sar="power")
    assert found.decision.verdict == "no_change"
    assert found.difference.describe()["offset"] == pytest.approx([-3.01], abs=0.15)


def test_a_wholly_flooded_clip_is_not_calibrated_away():
    before, after, _ = radar(changed=0)
    with pytest.raises(InputError, match="target"):
        run(before, after / 10, sar="power")
    assert run(before, after / 10, sar="power", normalize=False).mask.mean() > 0.95


def test_water_cut_off_at_black_does_not_make_the_land_changed():
    before, after = ((date * 300).clip(0, 255).round() for date in radar(changed=0, unit="amplitude")[:2])
    before[:, :, :120] = after[:, :, :120] = 0
    assert run(before, after, sar="amplitude").mask.mean() < 0.002


def test_decibels_declared_as_power_are_refused():
    with pytest.raises(InputError, match="--sar db"):
        run(*radar(unit="db")[:2], sar="power")


def test_a_direction_leaves_out_the_opposite_change():
    before, after, flooded = radar()
    grown = np.zeros_like(flooded)
    grown[:, :25] = True
    after = np.where(grown, after * np.where(flooded, 100, 10), after)
    assert kappa(run(before, after, sar="power", direction="decrease").mask, flooded & ~grown) > 0.9
    assert kappa(run(before, after, sar="power", direction="increase").mask, grown) > 0.9


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_an_index_moves_one_way(share):
    before, after, truth = optical(bands=2, changed=share)
    assert kappa(run(before, after, method="index", direction="increase").mask, truth) > 0.95
    assert run(before, after, method="index", direction="decrease").decision.verdict == "no_change"


def test_an_index_is_missing_without_a_positive_denominator():
    before, after = (date.astype("float32") for date in optical(bands=2)[:2])
    before[:, 3, 4], after[:, 8, 9] = (0, 0), (-5, 2)
    found = run(before, after, method="index", normalize=False)
    assert np.argwhere(found.mask == 255).tolist() == [[3, 4], [8, 9]]
    old, new = ((a - b) / (a + b) for a, b in (before[:, 20:], after[:, 20:]))
    np.testing.assert_allclose(found.difference.delta(window(before, after))[0, 20:], new - old, atol=1e-6)


@pytest.mark.parametrize("bands_after", [3, 4, 6])
def test_mad_compares_dates_with_other_bands(bands_after):
    before, after, truth = optical()
    mixing = np.eye(bands_after, 4)[::-1] + np.random.default_rng(0).uniform(0, 0.4, (bands_after, 4))
    after = np.tensordot(mixing, after, 1)
    found = run(before, after, method="mad")
    assert kappa(found.mask, truth) > 0.95
    assert found.difference.delta(window(before, after)).shape == before.shape


def test_delta_of_an_index_and_of_radar_is_the_plain_difference():
    before, after = (date.astype("float32") for date in optical(bands=2)[:2])
    after[0] *= 1.2
    old, new = ((a - b) / (a + b) for a, b in (before, after))
    found = run(before, after, method="index").difference
    np.testing.assert_allclose(found.delta(window(before, after))[0], new - old, atol=1e-6)
    assert found.describe()["offset"][0] == pytest.approx(-0.09, abs=0.01)

    before, after, _ = radar()
    delta = run(before, 2 * after, sar="power").difference.delta(window(before, 2 * after))
    np.testing.assert_allclose(delta, 10 * np.log10(2 * after / before), atol=1e-4)


@pytest.mark.parametrize("cut", [-3.0, 2.0])
def test_a_fixed_delta_cuts_the_mean_of_the_polarisations_on_each_pixel_alone(cut):
    before, after, _ = radar(bands=2)
    decibels = 10 * np.log10(after.astype("float64") / before).mean(axis=0)
    found = run(before, after, sar="power", delta=cut)
    assert np.mean(found.mask == (decibels < cut if cut < 0 else decibels > cut)) > 0.9999
    assert found.decision.overruled
