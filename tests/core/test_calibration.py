"""A job gives the same map whichever unit each date is stored in, or says why it cannot."""

from functools import cache

import numpy as np
import pytest
from detecting import run, window
from landscapes import ASH, CROP, FOREST, NAMES, SOIL, WATER, covered, disc, landscape, seen
from scenes import radar

from geochange.core.classing import labeller_for
from geochange.core.recipe import Recipe
from geochange.errors import InputError

SHAPE = (96, 96)
COVERS = {"burn": 0.7 * ASH + 0.3 * FOREST, "flood": WATER, "vegetation_loss": SOIL}
EVENT, LAKE = disc(40, 40, 25, SHAPE), disc(80, 80, 12, SHAPE)
STORED = {
    "halved": lambda x: x / 2,
    "brighter": lambda x: x * 1.4,
    "doubled": lambda x: x * 2,
    "0-1": lambda x: x / 1e4,
    "8-bit": lambda x: (x / 25).round().clip(0, 255),
    "Sentinel-2": lambda x: x + 1000,
    "Sentinel-2, divided": lambda x: x / 1e4 + 0.1,
    "Landsat": lambda x: (x / 1e4 + 0.2) / 2.75e-5,
}


def classes(*dates, **settings):
    found, pixels = run(*dates, **settings), window(*dates)
    labeller = labeller_for([pixels], Recipe(**settings), found.difference, (), ())
    return labeller.classes_of(found.mask, labeller.voted(labeller.labels(pixels)))


@cache
def clean(target):
    ground = covered(landscape(shape=SHAPE, covers=(FOREST, CROP)), WATER, LAKE)
    dates = seen(ground, covered(ground, COVERS[target], EVENT))
    return dates, classes(*dates, target=target, bands=NAMES)


def inside(target):
    ground = landscape(shape=SHAPE, covers=(FOREST, CROP))
    return seen(ground, covered(ground, COVERS[target], np.ones(SHAPE, bool)))


@pytest.mark.parametrize("date", [0, 1])
@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("target", COVERS)
def test_one_date_in_another_unit_gives_the_same_classes(target, stored, date):
    dates, expected = clean(target)
    assert ((expected > 0) == EVENT)[~LAKE].mean() > 0.98
    dates = [STORED[stored](values) if position == date else values for position, values in enumerate(dates)]
    assert (classes(*dates, target=target, bands=NAMES) == expected).mean() > 0.99


@pytest.mark.parametrize("date", [0, 1])
@pytest.mark.parametrize("stored", ["Sentinel-2", "Sentinel-2, divided", "Landsat"])
def test_without_a_target_a_product_s_zero_changes_neither_the_image_nor_delta(stored, date):
    plain, _ = clean("burn")
    dates = [STORED[stored](values) if position == date else values for position, values in enumerate(plain)]
    found, expected = run(*dates, bands=NAMES), run(*plain, bands=NAMES)
    np.testing.assert_allclose(found.image, expected.image, atol=0.1)
    assert ("undeclared offset" in found.difference.notes[0], expected.difference.notes) == (True, ())
    # The summary's radiometry and delta still speak of the values as they are stored.
    gain, offset = (np.reshape(found.difference.facts[key], (-1, 1, 1)) for key in ("gain", "offset"))
    delta = gain * dates[1] + offset - dates[0]
    np.testing.assert_allclose(found.difference.delta(window(*dates)), delta, atol=1e-3 * delta.std())
    assert np.abs(delta[:, ~EVENT & ~LAKE].mean(axis=1)).max() < 0.02 * np.abs(delta[:, EVENT]).mean()


def test_without_a_target_a_zero_that_both_dates_share_is_left():
    assert not run(*(date + 1000 for date in clean("burn")[0]), bands=NAMES).difference.notes


@pytest.mark.parametrize("stored", ["halved", "brighter", "Sentinel-2", "Landsat"])
@pytest.mark.parametrize("target", COVERS)
def test_another_unit_is_no_event_and_hides_none_that_fills_the_clip(target, stored):
    ground = landscape(shape=SHAPE)
    before, after = seen(ground, ground)
    assert not run(before, STORED[stored](after), target=target, bands=NAMES).mask.any()
    before, after = inside(target)
    assert (run(before, STORED[stored](after), target=target, bands=NAMES).mask == 1).mean() > 0.95


@pytest.mark.parametrize("gain", [1e-4, 1 / 30, 1e4])
@pytest.mark.parametrize("target", COVERS)
def test_units_far_apart_are_refused_without_unchanged_ground(target, gain):
    before, after = inside(target)
    with pytest.raises(InputError, match=r"(?s)times the earlier date's.*scale"):
        run(before, gain * after, target=target, bands=NAMES)


def test_normalize_none_takes_the_values_as_they_stand():
    (before, after), _ = clean("burn")
    assert run(before, after / 1e4, target="burn", bands=NAMES, normalize=False).decision.verdict == "no_change"


@pytest.mark.parametrize("scales", [(1, 10_000), (10_000, 1), (1, 100)])
def test_each_date_of_a_ready_made_index_has_its_own_scale(scales):
    dates = [((x[3] - x[2]) / (x[3] + x[2]))[None] for x in clean("vegetation_loss")[0]]
    settings = {"target": "vegetation_loss", "bands": ("ndvi",)}
    found = run(*(scale * date for scale, date in zip(scales, dates, strict=True)), **settings)
    assert (found.mask == run(*dates, **settings).mask).mean() > 0.999


def radar_pair(target, changed=0.2):
    before, after, _ = radar(changed=changed, decibels=-11 if target == "flood" else -4, bands=2, unit="db")
    before[:, :20] = after[:, :20] = -24  # a lake
    return before, after


@pytest.mark.parametrize(
    ("target", "offset"),
    [
        ("flood", -3),
        ("flood", 3),
        ("flood", 5),
        ("vegetation_loss", -1.5),
        ("vegetation_loss", 2),
        ("vegetation_loss", 3),
    ],
)
def test_a_radar_offset_gives_the_same_classes_and_stays_in_delta(target, offset):
    before, after = radar_pair(target)
    expected = classes(before, after, target=target, sar="db")
    assert (classes(before, after + offset, target=target, sar="db") == expected).mean() > 0.99
    difference = run(before, after + offset, target=target, sar="db").difference
    assert difference.facts["later_offset"] == pytest.approx(-offset, abs=0.2)
    np.testing.assert_allclose(difference.delta(window(before, after + offset)), after + offset - before, atol=1e-3)


@pytest.mark.parametrize(("target", "offset"), [("flood", -5), ("flood", -10), ("vegetation_loss", -3)])
def test_a_radar_offset_that_looks_like_the_event_is_refused(target, offset):
    before, after = radar_pair(target)
    with pytest.raises(InputError, match=r"(?s)dB darker on the later date.*offset: "):
        run(before, after + offset, target=target, sar="db")


@pytest.mark.parametrize(("target", "level"), [("flood", -21), ("flood", -15.5), ("vegetation_loss", -14)])
def test_a_radar_clip_inside_the_event_is_mapped(target, level):
    before = radar(changed=0, unit="db").before
    after = level + 10 * np.log10(np.random.default_rng(1).gamma(5, 1 / 5, before.shape))
    assert run(before, after, target=target, sar="db").mask.mean() > 0.9


@pytest.mark.parametrize("unit", ["db", "power"])
@pytest.mark.parametrize("named", ["earlier", "later"])
def test_power_against_decibels_is_refused_with_the_date_that_is_in_decibels(named, unit):
    dates = radar(unit="db").before, radar().after
    with pytest.raises(InputError, match=f"The {named} date is in decibels"):
        run(*dates[:: 1 if named == "earlier" else -1], target="flood", sar=unit)


@pytest.mark.parametrize("stored", ["Sentinel-2", "Sentinel-2, divided", "Landsat"])
@pytest.mark.parametrize("target", COVERS)
def test_a_zero_that_both_dates_store_changes_no_class(target, stored):
    dates, expected = clean(target)
    dates = [STORED[stored](date) for date in dates]
    assert (classes(*dates, target=target, bands=NAMES) == expected).mean() > 0.995
    assert (
        "before and after seem to hold an undeclared offset"
        in run(*dates, target=target, bands=NAMES).difference.notes[0]
    )


def test_a_desert_that_is_bright_in_every_band_stores_no_zero():
    ground = landscape(shape=SHAPE, covers=(1.4 * SOIL, 1.6 * SOIL))
    assert run(*seen(ground, ground), target="burn", bands=NAMES).difference.facts["zeros"] == [0, 0]
