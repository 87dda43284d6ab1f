"""The strongest lasting departure of each pixel from what its history expects, and the day on which it began.

    z = sqrt(d / 2)

`d` is in deviations of the pixel's history, and is what several views in a row show. As for a pair, the square root
makes noise nearly Gaussian, with a mean of about 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from geochange.core.backscatter import Backscatter
from geochange.core.clouds import Clouds
from geochange.core.monitoring.anomalies import Anomalies
from geochange.core.monitoring.gauge import Gauge, gauge_for
from geochange.core.monitoring.offset import find_offset, without_offset
from geochange.core.monitoring.runs import RUN, Runs, middle
from geochange.core.monitoring.screen import clear_views, clouds_for
from geochange.core.monitoring.seasons import Seasons, Views, median
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.recipe import Recipe

LEAST_HISTORY = 6  # views

_EARLY_OR_LATE = 15.0  # days by which one field's season may differ from that of its kind
# Deviations:
_USUAL = 2.0  # what the strongest run of unchanged ground reaches
_RESTLESS = 2.2  # a history whose own strongest run goes beyond this is noisier by as much, or had changed already
_CALM = 2.0, 4.5  # the least and the most that a run may reach in a pixel that tells the anomalies
_OVER_CALMEST = 1.6  # between those, it is this many times the run that the calmest 30% stay under
_SAMPLED_VALUES, _SAMPLED_PIXELS = 1_000_000, (500, 3000)


class Departure(NamedTuple):
    """For each pixel: the `expected` and `observed` (band, pixel) values of its strongest run, and when it began."""

    expected: Floats
    observed: Floats
    strength: Floats
    day: Floats
    known: Flags


@dataclass(frozen=True, eq=False)
class Watch:
    """All that is learnt from the sample. Days before `since` are the history.

    `offset` is Sentinel-2's, if later scenes hold it. `pooled` is the variance of ordinary ground, by feature.
    """

    since: int
    offset: float
    gauge: Gauge
    backscatter: Backscatter | None
    clouds: Clouds | None
    pooled: Floats
    anomalies: Anomalies | None = None

    @classmethod
    def learnt(cls, sample: Sequence[tuple[Views, tuple[int, int]]], since: int, recipe: Recipe) -> Watch:
        """`sample` has the whole series of a few windows as it was read, each with its shape."""
        offset, usual = 0.0 if recipe.sar else find_offset([views for views, _ in sample]), []
        for views, shape in sample:
            history = without_offset(views.before(since), offset)
            look = np.tile(median(history.values, history.seen), (2, 1)).reshape(-1, *shape)
            usual.append(Pixels(look, np.reshape(history.seen.any(axis=0), shape), len(views.values)))
        backscatter = Backscatter.of(usual, recipe.sar) if recipe.sar else None
        clouds = clouds_for(usual, recipe.bands) if recipe.find_clouds and not recipe.sar else None
        watch = cls(since, offset, gauge_for(usual, recipe), backscatter, clouds, np.zeros(1, np.float32))
        views = watch.screened(_some_pixels([watch.prepared_views(*window) for window in sample], since))
        seasons = watch.seasons(views)
        watch = watch._with_pooled(seasons, views)
        # The first round takes out what kept unchanged ground from looking calm.
        for _ in range(2 * (recipe.normalize and recipe.delta is None and bool(views.seen.any()))):
            weights = np.maximum(views.days[:, None] < since, watch._calm(seasons, views)) * views.seen
            watch = replace(watch, anomalies=Anomalies.fitted(seasons, views, weights))._with_pooled(seasons, views)
        return watch

    def prepared(self, values: Floats, seen: Flags) -> Floats:
        """One scene's (band, row, col) as the model takes them: 0 where unseen, and radar as despeckled decibels."""
        values = np.where(seen, values, 0)
        return self.backscatter.despeckled(self.backscatter.amplitude(values), seen) if self.backscatter else values

    def prepared_views(self, views: Views, shape: tuple[int, int]) -> Views:
        scenes = zip(views.values.swapaxes(0, 1), views.seen, strict=True)
        ready = [self.prepared(values.reshape(-1, *shape), seen.reshape(shape)) for values, seen in scenes]
        return views._replace(values=np.stack(ready, axis=1).reshape(views.values.shape))

    def screened(self, views: Views) -> Views:
        views, split = without_offset(views, self.offset), len(views.before(self.since).days)
        return views._replace(seen=clear_views(self.clouds, views, split)) if self.clouds else views

    def seasons(self, views: Views) -> Seasons:
        return Seasons.fitted(views.before(self.since), bool(self.backscatter))

    def departure(self, views: Views) -> Departure:
        views = self.screened(views)
        return self._departure(self.seasons(views), views)

    def _departure(self, seasons: Seasons, views: Views) -> Departure:
        history, expected = views.before(self.since), self._expected(seasons, views)
        past, later = slice(len(history.days)), slice(len(history.days), None)
        moves, in_deviations = self.gauge(expected, views.values), self.gauge.least is not None
        if in_deviations:
            moves /= self._deviation(seasons, views, expected)
        earlier_runs, runs = (
            Runs(moves[:, times], views.seen[times], self.gauge.sign, bool(self.backscatter), in_deviations)
            for times in (past, later)
        )
        strength, times, onset = runs.strongest()
        if in_deviations:
            strength = np.sqrt(strength / (earlier_runs.strongest_short() / _RESTLESS).clip(1) / _USUAL)
        pixels = np.arange(len(strength))
        return Departure(
            self._as_stored(middle(*expected[:, later][:, times, pixels].swapaxes(0, 1))),
            self._as_stored(middle(*views.values[:, later][:, times, pixels].swapaxes(0, 1))),
            strength,
            views.days[later][onset].astype(np.float32),
            has_history(history) & (views.seen[later].sum(axis=0) >= RUN),
        )

    def _expected(self, seasons: Seasons, views: Views) -> Floats:
        expected = seasons.on(views.days)
        if self.anomalies:
            expected += self.anomalies.on(views.days, seasons)
        return expected

    def _variance(self, seasons: Seasons, views: Views, expected: Floats) -> Floats:
        history = views.before(self.since)
        return seasons.variance(self.gauge.noise(expected[:, : len(history.days)], history.values))

    def _deviation(self, seasons: Seasons, views: Views, expected: Floats) -> Floats:
        assert self.gauge.least is not None
        # A short history may be calm by chance, so its own variance counts for half.
        variance = (self._variance(seasons, views, expected) + self.pooled[:, None]) / 2
        variance = np.maximum(variance, np.square(self.gauge.least)[:, None])[:, None]
        if not self.backscatter:
            untimely = self.gauge.noise(seasons.on(views.days), seasons.on(views.days + _EARLY_OR_LATE))
            variance = np.add(np.square(untimely, out=untimely), variance, out=untimely)
        return np.sqrt(variance, out=variance)

    def _with_pooled(self, seasons: Seasons, views: Views) -> Watch:
        return replace(self, pooled=np.median(self._variance(seasons, views, self._expected(seasons, views)), axis=1))

    def _calm(self, seasons: Seasons, views: Views) -> Floats:
        """How surely each pixel is unchanged. Where all of them changed plainly, none is."""
        found = self._departure(seasons, views)
        strength = _USUAL * np.square(found.strength)
        told = strength[found.known & (strength > 0)]
        limit = np.clip(_OVER_CALMEST * np.quantile(told, 0.3) if told.size else 0, *_CALM)
        calm: Floats = (2 - 1.5 * strength / np.float32(limit)).clip(0, 1) * found.known
        return calm

    def _as_stored(self, values: Floats) -> Floats:
        if not self.backscatter or self.backscatter.unit == "db":
            return values
        return np.power(np.float32(10), values / (10 if self.backscatter.unit == "power" else 20))


def has_history(history: Views) -> Flags:
    enough: Flags = history.seen.sum(axis=0) >= LEAST_HISTORY
    return enough


def _some_pixels(windows: Sequence[Views], since: int) -> Views:
    """Of those that have a history. They are fewer in a long series, so that it needs no more memory."""
    known = [np.flatnonzero(has_history(views.before(since))) for views in windows]
    wanted = np.clip(_SAMPLED_VALUES // windows[0].values[..., 0].size, *_SAMPLED_PIXELS)
    step = int(sum(map(len, known)) // wanted) | 1  # odd, so as not to keep step with a window's rows
    parts = [views.of_pixels(pixels[::step]) for views, pixels in zip(windows, known, strict=True)]
    return Views(windows[0].days, np.dstack([part.values for part in parts]), np.hstack([part.seen for part in parts]))
