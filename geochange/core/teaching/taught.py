"""The stage: the automatic difference image as a score, the traits around it, and their correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from geochange.core.classes import Scale
from geochange.core.decision import decide
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.histogram import Histogram
from geochange.core.noise import noise_scale
from geochange.core.pixels import Bytes, Flags, Floats, Pixels
from geochange.core.recipe import Recipe
from geochange.core.teaching import traits
from geochange.core.teaching.correction import Anchors, Cases, Correction, automatic_odds
from geochange.core.teaching.traits import Colours

# The image runs from 1, surely unchanged, to 3, surely changed, so the fit finds its threshold near even odds.
_EVEN = np.float32(2)
_SCALE = Scale(floor=0.0, noise=1.0, gap=1.8, plain=9.0)
_ANCHOR_PIXELS = 1000
_BESIDE = np.ones((21, 21), np.uint8)
_DENSEST = 40  # how many times closer the anchors beside change may lie than the others
_EVERY_OTHER = np.s_[::2, ::2]


@dataclass(frozen=True, eq=False)
class Describer:
    """Makes `Cases` of a window. The score is -1 to 1, and 0 at the `threshold` of the `automatic` image."""

    automatic: Difference
    threshold: float
    unit: float
    colours: Colours
    mean: Floats | float = 0.0
    scale: Floats | float = 1.0

    @classmethod
    def fitted(cls, automatic: Difference, sample: Sequence[Pixels], recipe: Recipe) -> tuple[Describer, Anchors]:
        """With it come the anchors: some from anywhere, and as many from in and beside the mapped change.

        Examples gather there, and where change is rare, anchors from anywhere would leave that ground unheld.
        """
        histogram = Histogram.of(np.concatenate([automatic.of(_copy(window)).ravel() for window in sample]))
        decision = decide(histogram, automatic, replace(recipe, threshold=None))
        unit = (automatic.scale or noise_scale(histogram)).gap
        unit = max(unit, decision.mixture.changed.mean - decision.mixture.unchanged.mean) or 1.0
        threshold = histogram.quantile(0.999) + unit / 2 if decision.threshold is None else decision.threshold
        raw = cls(automatic, threshold, unit, Colours.of([*map(automatic.ground, sample)], recipe))
        step, anywhere, beside = max(histogram.total // _ANCHOR_PIXELS, 1) | 1, [], []
        for window in sample:
            seen = raw.seen(raw.planes(_copy(window)))
            is_beside = seen.valid & (cv2.dilate((seen.score > 0).view(np.uint8), _BESIDE) > 0)
            even, close = np.flatnonzero(seen.valid)[::step], np.flatnonzero(is_beside)[:: step // _DENSEST | 1]
            cases = raw.cases(seen, np.divmod(np.concatenate([even, close]), seen.valid.shape[1]))
            anywhere.append(cases[: len(even)])
            beside.append(cases[len(even) :])
        mean, scale = traits.scaling(joined(anywhere).traits, raw.colours)
        near_change = joined(beside)
        anchors = joined([*anywhere, near_change[:: max(len(near_change) // _ANCHOR_PIXELS, 1) | 1]])
        scaled, spread = (anchors.traits - mean) * scale, sum(map(len, anywhere))
        return replace(raw, mean=mean, scale=scale), Anchors(
            anchors.score, scaled, anchors.places, anchors.colours, spread
        )

    @property
    def halo(self) -> int:
        return 2 * ((self.automatic.halo + traits.HALO + 3) // 2)  # even, so that cells agree on every other pixel

    def planes(self, pixels: Pixels) -> Floats:
        """The automatic planes, then the colours, then each pixel's row and column."""
        colours, places = self.colours.planes(self.automatic.ground(pixels)), np.indices(pixels.valid.shape, np.float32)
        places += np.array([pixels.top, pixels.left], np.float32)[:, None, None]
        return missing_as_nan(np.concatenate([self.automatic.planes(pixels), colours, places]), pixels.valid)

    def seen(self, planes: Floats) -> Seen:
        automatic, colours, places = np.split(planes, [-2 - len(self.colours), -2])
        row, col = divmod(int(np.argmax(places[0] == places[0])), planes.shape[2])
        image, causes = self.automatic.image(automatic)
        with np.errstate(over="ignore"):
            score = np.tanh((image - np.float32(self.threshold)) / np.float32(self.unit))
        valid = score == score if causes is None else (score == score) & (causes == 0)
        if not valid.all():
            np.copyto(score, 0, where=~valid)
            np.copyto(colours, 0, where=~valid)
        return Seen(
            score, colours, valid, causes, np.nan_to_num(places[:, row, col] - np.array([row, col], np.float32))
        )

    def cases(self, seen: Seen, at: tuple[Any, Any]) -> Cases:
        """Those of the pixels that `at` indexes, in one row."""
        found = traits.traits_of(seen.score, seen.colours, self.colours.dates, seen.valid, at)
        found = found.reshape(len(found), found[0].size)
        found -= self.mean
        found *= self.scale
        places = np.array(
            [axis[at].ravel() for axis in np.broadcast_arrays(*np.indices(seen.valid.shape, sparse=True))]
        )
        return Cases(
            seen.score[at].ravel(), found, places.astype(np.float32) + seen.corner[:, None], self.colours.traits
        )


@dataclass(frozen=True, eq=False)
class Seen:
    """A window, of which `corner` is the first row and column in the scene. Planes are 0 where it is not `valid`."""

    score: Floats
    colours: Floats
    valid: Flags
    causes: Bytes | None
    corner: Floats


@dataclass(frozen=True, eq=False)
class Taught(Difference):
    describer: Describer
    correction: Correction

    @classmethod
    def by(cls, describer: Describer, correction: Correction) -> Taught:
        automatic = describer.automatic
        return cls(
            describer, correction, halo=describer.halo, scale=_SCALE, facts=automatic.facts, notes=automatic.notes
        )

    def planes(self, pixels: Pixels) -> Floats:
        return self.describer.planes(pixels)

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        """Traits are smooth, so the correction is worked out for a quarter of the pixels and interpolated."""
        seen = self.describer.seen(planes)
        (height, width), coarse = seen.valid.shape, seen.valid[_EVERY_OTHER].shape
        shift = self.correction.shift(self.describer.cases(seen, _EVERY_OTHER)).reshape(coarse)
        odds = automatic_odds(seen.score) + cv2.pyrUp(shift)[:height, :width]
        return missing_as_nan(_EVEN + np.tanh(odds / 2), seen.valid), seen.causes

    def delta(self, pixels: Pixels) -> Floats:
        return self.describer.automatic.delta(pixels)


def joined(parts: Sequence[Cases]) -> Cases:
    if not parts:
        return Cases(np.empty(0, np.float32), np.empty((0, 0), np.float32), np.empty((2, 0), np.float32), 0)
    score, found, places = (np.concatenate(arrays, axis=-1) for arrays in zip(*map(_arrays, parts), strict=True))
    return Cases(score, found, places, parts[0].colours)


def _arrays(cases: Cases) -> tuple[Floats, Floats, Floats]:
    return cases.score, cases.traits, cases.places


def _copy(pixels: Pixels) -> Pixels:
    return replace(pixels, values=pixels.values.copy())
