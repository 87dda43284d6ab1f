"""Classes that are ranges of delta: the user's own, and burn severity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from geochange.core.classing.labeller import Labeller, MapClass
from geochange.core.difference import Difference
from geochange.core.pixels import Bytes, Pixels

# From the mildest class to the strongest.
_FALLS = (255, 221, 87), (247, 148, 46), (222, 58, 38), (122, 16, 88)
_RISES = (171, 222, 170), (72, 178, 176), (40, 112, 186), (34, 44, 122)


@dataclass(frozen=True, eq=False, kw_only=True)
class Breaks(Labeller):
    """`cuts` rise, and `values` are the classes of the ranges that they part. Polarisations are averaged."""

    difference: Difference
    cuts: tuple[float, ...]
    values: tuple[int, ...]

    @classmethod
    def named(cls, difference: Difference, cuts: Sequence[float], names: Sequence[str]) -> Breaks:
        between = [f"from {low:g} to {high:g}" for low, high in pairwise(cuts)]
        names = names or [f"below {cuts[0]:g}", *between, f"above {cuts[-1]:g}"]
        # The range about 0 is the mildest of a one-sided scale.
        falls = sum(cut <= 0 for cut in cuts) + (cuts[-1] < 0)
        colours = [*reversed(_ramp(_FALLS, falls)), *_ramp(_RISES, len(names) - falls)]
        classes = tuple(MapClass(n + 1, *named) for n, named in enumerate(zip(names, colours, strict=True)))
        return cls(classes, difference=difference, cuts=tuple(cuts), values=tuple(one.value for one in classes))

    @classmethod
    def severity(cls, difference: Difference) -> Breaks:
        """The dNBR ranges of Key and Benson (2006). Delta is dNBR with its sign reversed."""
        names = "low", "moderate_low", "moderate_high", "high"
        classes = tuple(MapClass(n + 1, *named) for n, named in enumerate(zip(names, _FALLS, strict=True)))
        return cls(classes, difference=difference, cuts=(-0.66, -0.44, -0.27), values=(4, 3, 2, 1))

    def labels(self, pixels: Pixels) -> Bytes:
        """A value on a break belongs to the range that is further from 0."""
        bands = self.difference.delta(pixels)
        delta, place = bands[0] if len(bands) == 1 else bands.mean(axis=0), np.zeros(pixels.valid.shape, np.uint8)
        for cut in self.cuts:
            place += (delta > cut if cut < 0 else delta >= cut).view(np.uint8)
        return np.array(self.values, np.uint8).take(place)


def _ramp(stops: Sequence[tuple[int, int, int]], count: int) -> list[tuple[int, int, int]]:
    places = np.linspace(0, len(stops) - 1, count) if count > 1 else [2] * count
    red, green, blue = (np.interp(places, range(len(stops)), channel).round() for channel in zip(*stops, strict=True))
    return [(int(r), int(g), int(b)) for r, g, b in zip(red, green, blue, strict=True)]
