"""What counts as a departure from the expected values: a move of any band, of an index, or a target's score."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geochange.core import targets
from geochange.core.difference import Difference
from geochange.core.indices import normalised_difference
from geochange.core.methods import fixed
from geochange.core.pixels import Floats, Pixels
from geochange.core.recipe import SIGNS, Recipe
from geochange.core.targets.event import OpticalEvent, RadarEvent, Score

# The least deviation that is believed, however calm the history:
_LIGHT = 0.03  # of an optical band, as a share of its brightness
_SCORE = 0.15  # of a target, as a share of a mild event
_INDEX = 0.02
_DECIBELS = 0.36


@dataclass(frozen=True, eq=False)
class Gauge:
    """`measure` turns expected and observed (band, ...) values into (feature, ...) departures. Radar is in decibels.

    With a `sign`, only that side counts. A `least` deviation of None leaves departures in their own units.
    `pair` gives the delta of the same values.
    """

    measure: Callable[[Floats, Floats], Floats]
    sign: int
    least: Floats | None
    pair: Difference
    is_score: bool = False  # which sees a move in one direction only, so its noise is measured both ways

    def __call__(self, expected: Floats, observed: Floats) -> Floats:
        with np.errstate(all="ignore"):
            departures = self.measure(expected, observed)
        np.copyto(departures, 0, where=~np.isfinite(departures))
        return departures

    def noise(self, expected: Floats, observed: Floats) -> Floats:
        """Departures whose mean square is the variance, if nothing changed."""
        departures = self(expected, observed)
        return np.maximum(departures, self(observed, expected)).clip(0) if self.is_score else departures


def gauge_for(sample: Sequence[Pixels], recipe: Recipe) -> Gauge:
    """`sample` has the usual look of the ground as both dates, in the scenes' own unit."""
    plain = replace(recipe, normalize=False, find_clouds=False)
    pair = fixed.learn(sample, replace(plain, delta=1.0))
    measure: Callable[[Floats, Floats], Floats] = _index_move if recipe.method == "index" else _move
    if recipe.target:
        event = targets.learn(sample, plain)
        assert isinstance(event, OpticalEvent | RadarEvent)
        if recipe.delta is None:
            least = np.array([event.score.unit * _SCORE], np.float32)
            return Gauge(partial(_score, event.score), 1, least, pair, is_score=True)
        measure = partial(_index_of_target, event) if isinstance(event, OpticalEvent) else measure
    if recipe.delta is not None:
        return Gauge(partial(_mean, measure), int(np.sign(recipe.delta)), None, pair)
    if recipe.sar or recipe.method == "index":
        least = np.array([_DECIBELS if recipe.sar else _INDEX], np.float32)
    else:
        values = np.concatenate([window.before[:, window.valid] for window in sample], axis=1)
        # One band may be a height or a temperature, whose level says nothing of its noise.
        least = _LIGHT * (np.median(np.abs(values), axis=1) if len(values) > 1 else values.std(axis=1))
    return Gauge(measure, SIGNS[recipe.direction], np.maximum(least, np.float32(1e-12)), pair)


def _move(expected: Floats, observed: Floats) -> Floats:
    return observed - expected


def _index_move(expected: Floats, observed: Floats) -> Floats:
    return (normalised_difference(observed[0], observed[1]) - normalised_difference(expected[0], expected[1]))[None]


def _index_of_target(event: OpticalEvent, expected: Floats, observed: Floats) -> Floats:
    return (event.score.index(observed) - event.score.index(expected))[None]


def _score(score: Score, expected: Floats, observed: Floats) -> Floats:
    return score(expected, observed)[None]


def _mean(measure: Callable[[Floats, Floats], Floats], expected: Floats, observed: Floats) -> Floats:
    mean: Floats = measure(expected, observed).mean(axis=0, keepdims=True)
    return mean
