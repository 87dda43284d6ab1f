"""What noise looks like in a ready-made difference image, whose units are unknown."""

import math

import numpy as np

from geochange.core.classes import Scale
from geochange.core.histogram import Histogram

_PEAK_SHARE = 1 / 8  # of the pixels: the unchanged class is found if it holds that many
_CLIP = 2.2  # deviations; any wider, and the class would creep into a neighbour
_GAP, _PLAIN = 3.5, 22  # deviations; they do as much as the same landmarks of a Mahalanobis magnitude
_NARROWEST = 0.3  # of the middle of the histogram, or a calm sea would set the deviation
_SPIKE = 0.05  # the most of the pixels that one value counts for, since clipping piles them up
_SLOWER = 1.2  # how much longer a step between quantiles must be to show a second class


def noise_scale(histogram: Histogram) -> Scale:
    """The unchanged class is the densest run of values, the nearer to 0 the better, grown to its own width."""
    values, counts = histogram.values, histogram.counts.clip(max=_SPIKE * histogram.total)
    ends = np.array([histogram.quantile(share) for share in np.linspace(0, 1, 129)])
    span = round(_PEAK_SHARE * (ends.size - 1))
    low, high = ends[:-span], ends[span:]
    least = float(np.diff(values).min(initial=abs(values[0]) or 1.0)) / 4  # whole numbers hide some of their noise
    origin, spread = np.clip(0, ends[1], ends[-2]), (ends[-span] - ends[span]) / 8 + least
    best = np.argmin((high - low + least) * (np.abs((low + high) / 2 - origin) + spread) ** 2)
    centre, deviation = (low[best] + high[best]) / 2, (high[best] - low[best]) / 2 + least
    for _ in range(20):
        weights = counts * (np.abs(values - centre) <= _CLIP * deviation)
        centre = float(np.average(values, weights=weights))
        deviation = max(
            math.sqrt(np.average(np.square(values - centre), weights=weights)),
            least,
            _NARROWEST * (histogram.quantile(0.7) - histogram.quantile(0.3)),
        )
    # A signed image such as dNBR can have a class below the unchanged one, which is left out of the fit.
    return Scale(centre - 2 * _CLIP * deviation, centre, _GAP * deviation, centre + _PLAIN * deviation)


def has_second_class(histogram: Histogram, scale: Scale) -> bool:
    """Whether an image in unknown units is more than one hump of noise.

    Gaussian, Rayleigh, gamma and exponential noise all thin out ever faster, or steadily, towards high values. A second
    class makes the thinning slow down: some step between quantiles is clearly longer than one below it.
    """
    histogram = histogram.above(scale.floor)
    values, counts = histogram.values, histogram.counts
    if values.size < 3 or histogram.total < 100:
        return values.size == 2
    # Spread each value's pixels over the gap to its nearer neighbour, so that whole numbers make no steps of their own.
    gaps = np.diff(values)
    half = np.minimum(np.append(gaps, np.inf), np.insert(gaps, 0, np.inf)) / 2
    edges = np.stack([values - half, values + half], axis=1).ravel()
    passed = np.stack([np.cumsum(counts) - counts, np.cumsum(counts)], axis=1).ravel()
    depth = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1, *np.arange(1.4, math.log(histogram.total / 30), 0.5)])
    left = histogram.total * np.exp(-depth)
    steps = np.diff(np.interp(depth, -np.log1p(-passed / (histogram.total + 1)), edges)) / np.diff(depth)
    error = np.exp(2.5 / np.sqrt(-np.diff(left)))
    return bool((steps[1:] / error[1:] > _SLOWER * np.minimum.accumulate(steps * error)[:-1]).any())
