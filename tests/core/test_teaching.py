"""The correction and the choice of the next place, on made-up pixels."""

import numpy as np

from geochange.core.teaching.correction import Anchors, Cases, Lesson, automatic_odds
from geochange.core.teaching.suggestion import most_telling


def pixels(rng, kinds, scores):
    """Each kind of ground has traits of its own, and the last trait is the score."""
    traits = np.vstack([np.eye(4)[:, kinds] + rng.normal(0, 0.1, (4, len(kinds))), scores])
    return Cases(*(np.float32(part) for part in (scores, traits, rng.uniform(0, 5000, (2, len(kinds))))), 4)


def taught(anchors, cases, labels):
    anchors = Anchors(**vars(anchors), spread=len(anchors))
    return Lesson(cases, np.array(labels, bool), np.ones(len(labels)), np.arange(len(labels))).fit(anchors)


def test_clicks_on_the_rim_of_a_good_map_move_little_else():
    rng = np.random.default_rng(0)
    anchors = pixels(rng, np.zeros(1000, int), rng.normal(-0.35, 0.1, 1000))
    rim = pixels(rng, np.zeros(20, int), rng.uniform(-0.15, -0.05, 20))
    odds = automatic_odds(anchors.score) + taught(anchors, rim, [1] * 20).shift(anchors)
    assert (odds > 0).mean() < 0.05


def test_a_few_clicks_overturn_a_kind_of_ground_on_which_the_map_is_sure_and_wrong():
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], [700, 200, 100])
    anchors = pixels(rng, kinds, np.where(kinds, 0.6, -0.6) + rng.normal(0, 0.05, 1000))
    odds = automatic_odds(anchors.score) + taught(anchors, anchors[700:710], [0] * 10).shift(anchors)
    assert (odds[kinds == 1] > 0).mean() < 0.1 and (odds[kinds == 2] > 0).mean() > 0.9


def test_the_next_place_is_on_the_commonest_kind_in_doubt_that_has_no_examples():
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [700, 200, 90, 10])
    anchors = pixels(rng, kinds, np.array([-0.9, 0.05, -0.05, 0])[kinds] + rng.normal(0, 0.02, 1000))
    assert kinds[most_telling(taught(anchors, anchors[:0], []), anchors)[0]] == 1
    assert kinds[most_telling(taught(anchors, anchors[700:708], [1] * 8), anchors)[0]] == 2
