"""The decibels by which two radar dates differ on unchanged ground."""

import numpy as np

from geochange.core.calibration import unlike_dates
from geochange.core.linear import TINY, Doubles, average, below
from geochange.core.points import Points
from geochange.core.recipe import SarUnit

# Decibels:
_WIDTH = 0.7  # of the kernel that finds the peaks of the fall
_LIKELY = 3.5  # an offset that is half as likely as none
_DRAINED = 6.5  # ground that rose by more may have come out of the water
_DEEPEST = 25.0  # no event moves the ground further
_ONE_CLASS = 1.5  # the reach of a class about its peak
_EVEN = 2.4  # the deviation that open water stays under, once it is despeckled
# Shares:
_FAINTEST = 0.015  # of the highest peak
_CALIBRATED_ODDS = 2  # that there is no offset at all, or a wide flood would outweigh the land beside it
_EVENT_ODDS = 0.02  # that a fall which the event explains is an offset
_FEATURELESS, _PLAIN_PATTERN = 0.1, 0.3  # the pattern that any ground is granted, and the most that counts
# Shares of the ground, times its pattern:
_SOME_GROUND = 0.04  # what is half believed
_MUCH_GROUND = 0.08  # what shows that there is no offset
_KEPT = 0.1  # more than an event leaves


def radar_offset(points: Points, least_event: float, unit: SarUnit) -> float:
    """What to add to the later date. `points` are in decibels, and the event lowers them by `least_event` or more."""
    dates = np.array([date.mean(axis=0) for date in np.split(points.means, 2)])
    falls, pattern = dates[0] - dates[1], _shared_pattern(points)

    def ground_at(fall: float, granted: float = _FEATURELESS) -> float:
        """The share of the ground that fell by about that much, times the pattern that it kept."""
        near = below(np.abs(falls - fall), _ONE_CLASS, 4) + TINY
        return float(near.mean() * (average(pattern, near).clip(TINY, _PLAIN_PATTERN) + granted))

    peaks = _peaks(falls)
    odds = np.array([ground_at(peak) for peak in peaks])
    is_still = below(np.abs(peaks), _WIDTH, 4) * (1 - below(odds, _MUCH_GROUND, 8))
    odds *= below(np.abs(peaks), _LIKELY, 4) + _CALIBRATED_ODDS * is_still
    odds *= np.maximum(below(peaks, least_event, 8), _EVENT_ODDS)
    fall = float(np.average(peaks, weights=(odds / odds.max()) ** 8))  # of two rivals, neither wins outright
    if -_DRAINED < fall < least_event:
        # The shallow end of an event is a peak too, but a small one.
        doubt = below(np.asarray(ground_at(fall)), _SOME_GROUND, 6) if fall > 0 else 0
        return fall * float(1 - doubt)
    # All of the ground may lie inside an event, which leaves it little of its pattern.
    has_pattern = ground_at(fall, 0) > _KEPT
    if has_pattern and fall < 0:
        return fall
    if abs(fall) > _DEEPEST or (has_pattern and (fall < _DRAINED or dates[1].std() > _EVEN)):
        raise unlike_dates(
            f"Nearly all the ground is {abs(fall):.1f} dB {'darker' if fall > 0 else 'brighter'} on the later date, "
            "so the two images cannot show whether it all changed or the calibration did.",
            {
                "db": f"offset: {fall:.1f}",
                "power": f"scale: {10 ** (fall / 10):.3g}",
                "amplitude": f"scale: {10 ** (fall / 20):.3g}",
            }[unit],
        )
    return 0.0


def _shared_pattern(points: Points) -> Doubles:
    """The concordance of each patch's two dates. It is 0 on average where they are unrelated."""
    before, after = (date.mean(axis=0) for date in np.split(points.patches.astype(np.float64), 2))
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    pattern: Doubles = 2 * (before * after).sum(axis=0) / ((before**2 + after**2).sum(axis=0) + TINY)
    return pattern


def _peaks(falls: Doubles) -> Doubles:
    """Where their density bends most, which also shows a peak on the flank of a higher one."""
    middle = float(np.median(falls))
    counts, edges = np.histogram(falls, 1000, (middle - 2 * _DEEPEST, middle + 2 * _DEEPEST))
    levels = (edges[1:] + edges[:-1]) / 2
    apart = np.square((levels[:, None] - levels) / _WIDTH)
    heights = ((1 - apart) * np.exp(-apart / 2)) @ counts
    is_peak = (heights >= np.maximum(np.roll(heights, 1), np.roll(heights, -1))) & (heights > _FAINTEST * heights.max())
    peaks: Doubles = levels[is_peak]
    return peaks
