"""The verdict on a ready-made difference image, the analyst's overruling, and spatial context."""

import numpy as np
import pytest
from detecting import run_given
from scenes import kappa, optical
from scipy import ndimage

from geochange.core import context

SHAPE = (300, 300)
NOISE = {
    "gaussian": lambda rng: rng.normal(-5, 2, SHAPE),
    "rayleigh": lambda rng: rng.rayleigh(20, SHAPE),
    "exponential": lambda rng: rng.exponential(1e-6, SHAPE),
    "whole numbers": lambda rng: np.abs(rng.normal(0, 3, SHAPE).round()),
    "constant": lambda rng: np.full(SHAPE, 4.0),
}


def two_classes(share, mean=90):
    rng, truth = np.random.default_rng(0), optical(shape=SHAPE, changed=share).truth
    return np.where(truth, rng.normal(mean, 15, SHAPE), rng.rayleigh(20, SHAPE)), truth


@pytest.mark.parametrize("kind", NOISE)
def test_one_hump_is_no_change(kind):
    assert run_given(NOISE[kind](np.random.default_rng(0))).decision.verdict == "no_change"


@pytest.mark.parametrize(("share", "mean"), [(0.0005, 300), (0.02, 90), (0.5, 90), (0.8, 90)])
def test_a_second_class_of_any_size_is_found(share, mean):
    image, truth = two_classes(share, mean)
    assert kappa(run_given(image).mask, truth) > 0.9


@pytest.mark.parametrize("burnt", [0, 0.03])
def test_regrowth_in_a_signed_image_is_not_taken_for_the_background(burnt):
    image = np.random.default_rng(0).normal(0, 0.03, SHAPE)
    truth = np.zeros(SHAPE, bool)
    truth[: int(burnt * SHAPE[0])] = True
    image[truth] += 0.4
    image[-SHAPE[0] // 5 :] -= 0.4
    assert (run_given(image).mask == truth).mean() > 0.999


def test_a_few_outliers_do_not_capture_the_fit():
    image, truth = two_classes(0.1)
    image[0, :3] = 1e9
    assert kappa(run_given(image).mask, truth) > 0.9


def test_the_analyst_overrules_the_threshold_or_the_test():
    image = NOISE["rayleigh"](np.random.default_rng(0)).astype("float32")
    given, untested = run_given(image, threshold=50, beta=0), run_given(image, no_change_test=False)
    assert np.array_equal(given.mask, image > 50)
    assert (given.decision.overruled, untested.decision.overruled) == (True, True)
    assert untested.decision.verdict == "change"


def test_context_mends_what_single_pixels_get_wrong():
    image, truth = two_classes(0.2, mean=70)
    assert kappa(run_given(image).mask, truth) > kappa(run_given(image, beta=0).mask, truth) + 0.1


@pytest.mark.parametrize("beta", [0, 0.3, 1, 5])
def test_probability_is_above_a_half_exactly_where_the_mask_is_set(beta):
    found = run_given(two_classes(0.2, mean=70)[0], beta=beta)
    image, decision = found.image, found.decision
    image[::7, ::5], image[1::7, ::5] = np.nan, decision.threshold
    mask, probability = decision.mask(decision.grades(image)), decision.probability(image)
    assert np.array_equal(probability > 0.5, mask == 1)
    assert np.array_equal(np.isnan(probability), mask == 255)
    halo = decision.halo
    part = decision.mask(decision.grades(image[50 - halo : 150 + halo, 50 - halo : 150 + halo]))
    assert np.array_equal(part[halo : halo + 100, halo : halo + 100], mask[50:150, 50:150])


def test_counting_in_bytes_is_the_markov_rule():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 5, (60, 70)).astype("float32")
    odds[rng.random(odds.shape) < 0.1] = np.nan
    ring, changed = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]]), odds > 0
    for _ in range(context.SWEEPS):
        labels = np.where(np.isnan(odds), 0, np.where(changed, 1, -1))
        changed = odds + ndimage.convolve(labels, ring, mode="mirror") > 0
    assert np.array_equal(context.settle(context.votes_needed(odds))[0], changed)
