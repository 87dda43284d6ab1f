"""What each day did to all ground of a kind, such as haze, rain or an early spring. None of that is change.

A day's residuals are regressed on the terms of each pixel's seasons, which tell its land cover. Only the sampled pixels
that show no change take part: the pseudo-invariant pixels of the series.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from geochange.core.linear import TINY, Doubles
from geochange.core.monitoring.seasons import Seasons, Views
from geochange.core.pixels import Floats

_ROUNDS = 3
_OUTLIER = 3.6  # times the median residual, where a view's weight has fallen to a quarter
_ORDINARY = 10.0  # pixels' worth of belief that a day was ordinary, which decides where clouds leave few
_RIDGE = 0.05  # keeps the regression from reaching far beyond the covers that it saw


@dataclass(frozen=True, eq=False)
class Anomalies:
    """For each band and each of the `days`, `slopes` are (band, time, term) and `offsets` are (band, time, 1)."""

    days: Doubles
    slopes: Floats
    offsets: Floats

    @classmethod
    def fitted(cls, seasons: Seasons, views: Views, weights: Floats) -> Anomalies:
        """`weights` are (time, pixel), and 0 where a view is unseen or may show change."""
        residuals, terms = views.values - seasons.on(views.days), seasons.terms.astype(np.float64)
        middle = terms.mean(axis=2, keepdims=True) * (np.arange(terms.shape[1]) == 0)[:, None]
        unit = np.sqrt(np.square(terms - middle).mean(axis=(1, 2), keepdims=True)) + TINY
        design = np.concatenate([(terms - middle) / unit, np.ones_like(terms[:, :1])], axis=1)
        bands, count, _ = design.shape
        products = np.einsum("bip,bjp->bpij", design, design).reshape(bands, -1, count**2)
        scale = _OUTLIER * np.median(np.abs(residuals[:, weights > 0]), axis=1)[:, None, None] + np.float32(1e-12)
        left = residuals
        for _ in range(_ROUNDS):
            robust = weights / np.square(1 + np.square((left / scale).clip(-1e3, 1e3)).mean(axis=0))
            ridge = _ORDINARY + _RIDGE * robust.sum(axis=1)[:, None, None] * (np.arange(count) < count - 1)
            normal = (robust @ products).reshape(bands, -1, count, count) + ridge * np.eye(count)
            fit = np.linalg.solve(normal, ((residuals * robust) @ design.swapaxes(1, 2))[..., None])[..., 0]
            left = residuals - (fit @ design).astype(np.float32)
        slopes = fit[..., :-1] / unit
        return cls(views.days, slopes.astype(np.float32), (fit[..., -1:] - slopes @ middle).astype(np.float32))

    def on(self, days: Doubles, seasons: Seasons) -> Floats:
        """What to add to the seasons, as (band, time, pixel)."""
        at = np.searchsorted(self.days, days)
        anomalies: Floats = self.slopes[:, at] @ seasons.terms
        anomalies += self.offsets[:, at]
        return anomalies
