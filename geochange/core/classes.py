"""The default fit of the two classes, and whether the upper one is really there."""

import math

import numpy as np

from geochange.core.histogram import Histogram
from geochange.core.mixture import Gaussian, Mixture, fit_histogram
from geochange.core.pixels import Flags

POOLING = 0.99  # with free variances, the changed class swallows the tail of the unchanged one
_LEAST_POOLING = 0.3
_WIDESPREAD = (0.15, 0.4)  # the shares of change over which pooling falls to its least
_CLIP = 0.99  # outliers beyond this quantile cannot capture Otsu's split
_OUTLYING = 2  # times the range of all other values
_NEARLY_ALL = 0.95
_TAIL = 0.995
_BAR_ONE_BAND, _BAR_MANY_BANDS = 4.1, 1.4  # about the most that quiet ground reaches
_SLOWER = 1.2


def fit_classes(histogram: Histogram, *, max_iter: int, tol: float, split: float | None = None) -> Mixture:
    """Fit from the two sides of `split`, by default Otsu's."""
    above = histogram.values > (_otsu(histogram) if split is None else split)
    start = (_side(histogram, ~above), _side(histogram, above)) if above.any() and not above.all() else None
    return fit_histogram(histogram, start=start, pooling=POOLING, max_iter=max_iter, tol=tol)


def tamed(histogram: Histogram) -> Histogram:
    """With wild values pulled in, since even one of them can outweigh a whole class."""
    low, high = histogram.quantile(1 - _CLIP), histogram.quantile(_CLIP)
    reach = _OUTLYING * (high - low) or math.inf
    return Histogram.merged([Histogram(histogram.values.clip(low - reach, high + reach), histogram.counts)])


def without_falls(histogram: Histogram) -> Histogram:
    """A signed image such as dNBR can have a class below the unchanged one. It must not be taken for the background."""
    mixture = fit_classes(tamed(histogram), max_iter=40, tol=1e-4)
    upper, split = mixture.changed, mixture.threshold
    if split is None or upper.prior < 0.5:
        return histogram
    around_zero = split < 0 and upper.mean**2 < upper.variance
    kept = histogram.values > split
    if kept.any() and (around_zero or upper.prior > _NEARLY_ALL):
        return Histogram(histogram.values[kept], histogram.counts[kept])
    return histogram


def fit_prominent(histogram: Histogram, bands: int, *, max_iter: int, tol: float) -> Mixture:
    """Otsu's split cuts the noise in two when change is rare, so a fit that finds nothing is retried from the tail."""
    middle = fit_classes(histogram, max_iter=max_iter, tol=tol)
    if prominence(middle, bands) >= 1:
        return middle
    tail = fit_classes(histogram, max_iter=max_iter, tol=tol, split=histogram.quantile(_TAIL))
    return tail if prominence(tail, bands) >= 1 and tail.changed.prior > 1e-3 else middle


def loosened(mixture: Mixture, histogram: Histogram, *, max_iter: int, tol: float) -> Mixture:
    """Refit widespread change with more of its own variance. It runs from mild to severe, and would be cut in two."""
    if mixture.changed.prior <= _WIDESPREAD[0]:
        return mixture
    pooling = float(np.interp(mixture.changed.prior, _WIDESPREAD, [POOLING, _LEAST_POOLING]))
    start = mixture.unchanged, mixture.changed
    refit = fit_histogram(histogram, start=start, pooling=pooling, max_iter=max_iter, tol=tol)
    return mixture if refit.threshold is None else refit


def separation(mixture: Mixture) -> float:
    """Ashman's D: the distance between the class means, in deviations."""
    low, high = mixture.unchanged, mixture.changed
    return (high.mean - low.mean) / math.sqrt((low.variance + high.variance) / 2)


def prominence(mixture: Mixture, bands: int) -> float:
    """How strong and distinct the upper class of an image in noise units is. From 1 up, it is more than a tail.

    The fewer the bands, the more widely noise scatters, and the more it takes.
    """
    if mixture.threshold is None:
        return 0.0
    excess = mixture.changed.mean / max(mixture.unchanged.mean, 0.9) - 1
    return excess * separation(mixture) / max(_BAR_MANY_BANDS, _BAR_ONE_BAND / bands)


def has_second_class(histogram: Histogram) -> bool:
    """Whether an image in unknown units is more than one hump of noise.

    Gaussian, Rayleigh, gamma and exponential noise all thin out ever faster, or steadily, towards high values. A second
    class makes the thinning slow down: some step between quantiles is clearly longer than one below it.
    """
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


def _otsu(histogram: Histogram) -> float:
    if histogram.values.size < 2:
        return math.inf
    values = histogram.values.clip(histogram.quantile(1 - _CLIP), histogram.quantile(_CLIP))
    shares = histogram.counts / histogram.total
    below = np.cumsum(shares)[:-1]
    pull = np.cumsum(shares * (values - shares @ values))[:-1]
    return float(histogram.values[np.argmax(np.square(pull) / (below * (1 - below)))])


def _side(histogram: Histogram, chosen: Flags) -> Gaussian:
    values, counts = histogram.values[chosen], histogram.counts[chosen]
    mean = float(np.average(values, weights=counts))
    variance = float(np.average(np.square(values - mean), weights=counts))
    return Gaussian(float(counts.sum() / histogram.total), mean, variance)
