import numpy as np
import pytest
from sklearn import metrics

from geochange.core.accuracy import Agreement, allocate, outcomes, stratified_estimates


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    real = (rng.random(5000) < 0.2).astype("uint8")
    mapped = real ^ (rng.random(5000) < 0.1)
    scores = Agreement(*np.bincount(outcomes(mapped, real)).tolist()).scores()
    names = "cohen_kappa", "accuracy", "precision", "recall", "f1", "jaccard"
    assert list(scores.values()) == pytest.approx([getattr(metrics, f"{name}_score")(real, mapped) for name in names])


def test_undefined_scores_are_none():
    assert {key for key, score in Agreement(9, 0, 0, 0).scores().items() if score is not None} == {"overall_accuracy"}


def test_estimates_are_unbiased_and_intervals_match_the_spread_of_repeated_samples():
    rng, missed, right = np.random.default_rng(1), 0.04, 0.8
    draws = [
        stratified_estimates(np.array([[900 - misses, misses], [200 - hits, hits]]), (900.0, 100.0))
        for misses, hits in zip(rng.binomial(900, missed, 3000), rng.binomial(200, right, 3000), strict=True)
    ]
    changed = 0.9 * missed + 0.1 * right
    truths = [changed, 0.9 * (1 - missed) + 0.1 * right, 1 - missed, right, 0.9 * (1 - missed) / (1 - changed)]
    found = zip(*((d.changed_share, d.overall, *d.users, *d.producers) for d in draws), strict=True)
    for truth, estimates in zip([*truths, 0.1 * right / changed], found, strict=True):
        values, margins = np.array([(estimate.value, estimate.ci95) for estimate in estimates]).T
        assert values.mean() == pytest.approx(truth, rel=0.005)
        assert margins.mean() == pytest.approx(1.96 * values.std(), rel=0.05)


def test_every_class_gets_fifty_points_or_all_its_pixels():
    sizes = 0, 1, 30, 50, 99, 1000, 10**9
    for total in (100, 101, 600, 5000):
        for pixels in ((first, second) for first in sizes for second in sizes if first + second):
            points = allocate(total, pixels)
            assert sum(points) == min(total, sum(pixels))
            assert all(min(50, there) <= drawn <= there for drawn, there in zip(points, pixels, strict=True))
