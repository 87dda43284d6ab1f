"""What lasts among a pixel's departures, a short run of strong ones or a long run of weak ones, and when it began."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags, Floats

RUN, LONG_RUN = 3, 8  # views in a row

_LONG_GAIN = 1.5  # what a long run's mean counts for. Independent noise would allow more, but weather lingers.
_OVER_MIDDLE = 1.25  # the most that a short run's mean can be, times its middle view: one odd scene cannot carry it
_MOST_OF_A_VIEW = 5.0  # deviations that one view brings to a long run, so that two odd scenes cannot carry it
_SPIKE = 10.0  # deviations from both its neighbours, beyond which a radar view is odd
_NEARLY, _FAINT = 0.8, 0.25  # shares of the strongest run
_PLAIN_VIEW, _PLAIN_RUN = 3.0, 4.0  # deviations that show a change, however much stronger it becomes
_MOST_VOTE = 0.8  # of a view that shows it, against 1 of a view that does not, so that a tie goes to the later date

Times = NDArray[np.intp]


class Strongest(NamedTuple):
    """For each pixel: the `strength` of its strongest run, the (view, pixel) `times` that show it best, its `onset`."""

    strength: Floats
    times: Times
    onset: Times


@dataclass(frozen=True, eq=False)
class Runs:
    """`departures` are (feature, time, pixel), and count where they are `seen`. With a `sign`, only that side counts.

    Long runs need departures that are `in_deviations`.
    """

    departures: Floats
    seen: Flags
    sign: int
    has_speckle: bool
    in_deviations: bool

    def strongest_short(self) -> Floats:
        strength: Floats = self._short.max(axis=0)
        return strength

    def strongest(self) -> Strongest:
        short, pixels, run = self._short, np.arange(self.seen.shape[1]), np.arange(RUN)[:, None]
        runs = short.copy()
        if self.in_deviations and len(self.seen) >= LONG_RUN:
            long = _LONG_GAIN * self._long()
            np.maximum(runs[: len(long)], long, out=runs[: len(long)])
        strength = runs.max(axis=0)

        def clearest(start: Times) -> tuple[Times, Floats]:
            """The views that best show the run which starts there, and what they usually reach."""
            is_long, level = runs[start, pixels] > short[start, pixels], runs[start, pixels]
            inside = (start + np.arange(LONG_RUN - RUN + 1)[:, None] * is_long).clip(max=len(short) - 1)
            return start + short[inside, pixels].argmax(axis=0) + run, np.where(is_long, level / _LONG_GAIN, level)

        # Ground that is cleared and later burnt changed when it was cleared, even if the fire shows more.
        first = (runs >= self._enough(strength, _NEARLY, _PLAIN_RUN)).argmax(axis=0)
        times, onset = clearest(runs.argmax(axis=0))[0], self._onset(*clearest(first))
        return Strongest(strength, self._order[times, pixels], self._order[onset, pixels])

    def _enough(self, level: Floats, share: float, plain: float) -> Floats:
        """That `share` of the level, or else `plain` deviations if those are not faint beside it."""
        return np.minimum(share * level, np.maximum(_FAINT * level, plain)) if self.in_deviations else share * level

    @cached_property
    def _order(self) -> Times:
        """Each pixel's own views first."""
        return np.argsort(~self.seen, axis=0, kind="stable")

    @cached_property
    def _moves(self) -> Floats:
        moves = self.departures
        if not self.seen.all():
            places = self._order * self.seen.shape[1] + np.arange(self.seen.shape[1])
            moves = moves.reshape(len(moves), -1).take(places, axis=1)
        return _without_spikes(moves) if self.has_speckle and self.in_deviations else moves

    @cached_property
    def _short(self) -> Floats:
        """The least of a run's views rejects a missed cloud. Speckle needs their mean."""
        first, second, third = self._moves[:, :-2], self._moves[:, 1:-1], self._moves[:, 2:]
        low, high = np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
        if not self.has_speckle:
            return self._sizes(np.maximum(low, np.minimum(high, 0, out=high), out=low), RUN)
        total = first + second + third
        limit = _OVER_MIDDLE * (total - low - high)
        return self._sizes(np.minimum(np.maximum(total / RUN, np.minimum(limit, 0)), np.maximum(limit, 0)), RUN)

    def _long(self) -> Floats:
        sums = self._moves.clip(-_MOST_OF_A_VIEW, _MOST_OF_A_VIEW)
        for reach in (1, 2, 4):  # each step doubles the views in a sum
            sums = sums[:, reach:] + sums[:, :-reach]
        return self._sizes(sums, LONG_RUN) / np.float32(LONG_RUN)

    def _sizes(self, runs: Floats, length: int) -> Floats:
        """The root mean square of the features, and 0 where a pixel has too few views for the run."""
        sizes: Floats = np.sqrt(np.einsum("ftp,ftp->tp", runs, runs) / np.float32(len(runs)))
        sizes *= np.arange(len(sizes))[:, None] <= self.seen.sum(axis=0) - length
        return sizes * (runs.sum(axis=0) * self.sign > 0) if self.sign else sizes

    def _onset(self, views: Times, level: Floats) -> Times:
        """The change point of a cumulative sum (Page, 1954), in which each view votes on whether it shows the run."""
        heading = self._moves[:, views, np.arange(views.shape[1])].sum(axis=1)
        heading /= np.sqrt(np.square(heading).sum(axis=0) * len(heading)) + np.float32(1e-12)
        enough = self._enough(level, 0.5, _PLAIN_VIEW)
        shown = np.einsum("ftp,fp->tp", self._moves, heading) / (enough + np.float32(1e-12))
        votes = (shown - 1).clip(-1, _MOST_VOTE)
        earlier = np.cumsum(votes, axis=0) - votes
        earlier[np.arange(len(votes))[:, None] > views[1]] = np.inf
        onset: Times = earlier.argmin(axis=0)
        return onset


def middle(first: Floats, second: Floats, third: Floats | float) -> Floats:
    median: Floats = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    return median


def _without_spikes(moves: Floats) -> Floats:
    """A view far from both its neighbours, as under a rain cell, would leave a mean to rest on the two others."""
    wider = np.pad(moves, ((0, 0), (1, 1), (0, 0)), mode="reflect")
    earlier, later = wider[:, :-2], wider[:, 2:]
    return np.where(np.abs(moves - middle(earlier, later, moves)) > _SPIKE, middle(earlier, later, 0), moves)
