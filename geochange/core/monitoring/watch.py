"""The strongest lasting departure of each pixel from its seasons, and the day on which it began.

    z = sqrt(d / 2)

`d` is in deviations of the pixel's history, and is what three views in a row all show. As for a pair, the
square root makes noise nearly Gaussian, with a mean of about 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geochange.core.backscatter import Backscatter
from geochange.core.clouds import SNOW, Clouds, may_hide_ground
from geochange.core.invariants import LEAST_WEIGHT
from geochange.core.monitoring.gauge import Gauge, gauge_for
from geochange.core.monitoring.seasons import Seasons, Views, median
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.recipe import Recipe

RUN = 3  # views in a row
LEAST_HISTORY = 6  # views

_USUAL = 2.0  # deviations: what the strongest run of unchanged ground reaches
_EARLY_OR_LATE = 10.0  # days by which a season may come early or late
_OVER_MIDDLE = 1.25  # the most that radar's mean can be, times its middle view: one odd scene cannot carry it
_NEARLY, _PLAIN, _FAINT = 0.8, 4.0, 0.3  # see `_onset`


class Departure(NamedTuple):
    """For each pixel: the `expected` and `observed` (band, pixel) values of its strongest run, and when it began."""

    expected: Floats
    observed: Floats
    strength: Floats
    day: Floats
    known: Flags


@dataclass(frozen=True, eq=False)
class Watch:
    """All that is learnt from the sample. `pooled` is the variance of ordinary ground, by feature."""

    gauge: Gauge
    backscatter: Backscatter | None
    clouds: Clouds | None
    pooled: Floats

    @classmethod
    def learnt(cls, sample: Sequence[tuple[Views, tuple[int, int]]], recipe: Recipe) -> Watch:
        """`sample` has the history of a few windows as it was read, each with its shape."""
        usual = []
        for views, shape in sample:
            look = np.tile(median(views.values, views.seen), (2, 1)).reshape(-1, *shape)
            usual.append(Pixels(look, np.reshape(views.seen.any(axis=0), shape), len(views.values)))
        backscatter = Backscatter.of(usual, recipe.sar) if recipe.sar else None
        clouds = _clouds(usual, recipe) if recipe.find_clouds and not recipe.sar else None
        watch, variances = cls(gauge_for(usual, recipe), backscatter, clouds, np.zeros(1, np.float32)), []
        for views, shape in sample:
            history = watch.prepared_views(views, shape)
            seasons = watch.seasons(history)
            variances.append(watch.variance(seasons, history)[:, has_history(history)])
        return replace(watch, pooled=np.median(np.concatenate(variances, axis=1), axis=1))

    def prepared(self, values: Floats, seen: Flags) -> Floats:
        """One scene's (band, row, col) as the model takes them: 0 where unseen, and radar as despeckled decibels."""
        values = np.where(seen, values, 0)
        return self.backscatter.despeckled(self.backscatter.amplitude(values), seen) if self.backscatter else values

    def prepared_views(self, views: Views, shape: tuple[int, int]) -> Views:
        scenes = zip(views.values.swapaxes(0, 1), views.seen, strict=True)
        ready = [self.prepared(values.reshape(-1, *shape), seen.reshape(shape)) for values, seen in scenes]
        return views._replace(values=np.stack(ready, axis=1).reshape(views.values.shape))

    def seasons(self, history: Views) -> Seasons:
        return Seasons.fitted(history, bool(self.backscatter))

    def variance(self, seasons: Seasons, history: Views) -> Floats:
        return seasons.variance(self.gauge.noise(seasons.on(history.days), history.values))

    def departure(self, history: Views, watched: Views) -> Departure:
        seasons = self.seasons(history)
        expected = seasons.on(watched.days)
        moves, seen = self.gauge(expected, watched.values), self._clear(expected, watched)
        if self.gauge.least is not None:
            # A short history may be calm by chance, so its own variance counts for half.
            variance = (self.variance(seasons, history) + self.pooled[:, None]) / 2
            variance = np.maximum(variance, np.square(self.gauge.least)[:, None])[:, None]
            if not self.backscatter:
                variance = variance + np.square(self.gauge.noise(expected, seasons.on(watched.days + _EARLY_OR_LATE)))
            moves /= np.sqrt(variance)

        order = np.argsort(~seen, axis=0, kind="stable")  # each pixel's own views first
        count, pixels = seen.sum(axis=0), np.arange(order.shape[1])
        moves = moves[:, order, pixels]
        runs = self._size(self._lasting(moves))
        runs[np.arange(len(runs))[:, None] > count - RUN] = 0
        best, first = runs.argmax(axis=0), self._onset(runs)
        # A mean may be carried by the later views of its run alone.
        first += 2 * self._size(moves[:, first, pixels]) < runs[first, pixels]
        times, strength = order[best + np.arange(RUN)[:, None], pixels], runs[best, pixels]
        return Departure(
            self._as_stored(np.median(expected[:, times, pixels], axis=1)),
            self._as_stored(np.median(watched.values[:, times, pixels], axis=1)),
            strength if self.gauge.least is None else np.sqrt(strength / _USUAL),
            watched.days[order[first, pixels]].astype(np.float32),
            has_history(history) & (count >= RUN),
        )

    def _clear(self, expected: Floats, watched: Views) -> Flags:
        """The views that show neither cloud nor snow. What stays white to the end, and is no snow, is a roof."""
        if not self.clouds:
            return watched.seen
        flags = self.clouds.flags(np.concatenate([expected, watched.values]))
        hidden = may_hide_ground(flags) & watched.seen
        stays = np.logical_and.accumulate(((hidden & (flags & SNOW == 0)) | ~watched.seen)[::-1], axis=0)[::-1]
        is_roof = stays & ((stays & hidden).sum(axis=0) >= 2 * RUN)
        clear: Flags = watched.seen & (is_roof | ~hidden)
        return clear

    def _lasting(self, moves: Floats) -> Floats:
        """What each run shows. The least of its views rejects a missed cloud; speckle needs their mean."""
        first, second, third = moves[:, :-2], moves[:, 1:-1], moves[:, 2:]
        low, high = np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
        lasting: Floats = low.clip(0) + high.clip(None, 0)
        if self.backscatter:
            total = first + second + third
            limit = _OVER_MIDDLE * (total - low - high)
            lasting = (total / RUN).clip(limit.clip(None, 0), limit.clip(0))
        return lasting

    def _size(self, moves: Floats) -> Floats:
        size: Floats = np.sqrt(np.square(moves).mean(axis=0))
        return size * (moves.sum(axis=0) * self.gauge.sign > 0) if self.gauge.sign else size

    def _onset(self, runs: Floats) -> NDArray[np.intp]:
        """The first run that is nearly the strongest, or else plain change and not faint beside the strongest."""
        strongest = runs.max(axis=0)
        enough = _NEARLY * strongest
        if self.gauge.least is not None:
            enough = np.minimum(enough, np.maximum(_FAINT * strongest, _PLAIN))
        first: NDArray[np.intp] = (runs >= enough).argmax(axis=0)
        return first

    def _as_stored(self, values: Floats) -> Floats:
        if not self.backscatter or self.backscatter.unit == "db":
            return values
        return np.power(np.float32(10), values / (10 if self.backscatter.unit == "power" else 20))


def _clouds(usual: Sequence[Pixels], recipe: Recipe) -> Clouds | None:
    if "nir" not in recipe.bands:
        return None
    values = np.concatenate([window.values[:, window.valid] for window in usual], axis=1).astype(np.float64)
    nir = values[recipe.bands.index("nir")]
    is_land = nir > np.quantile(nir, 0.9) / 3
    return Clouds.of(recipe.bands, values, is_land + LEAST_WEIGHT)


def has_history(history: Views) -> Flags:
    enough: Flags = history.seen.sum(axis=0) >= LEAST_HISTORY
    return enough
