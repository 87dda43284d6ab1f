"""Telling untagged fill from measurements that have the same value, by its distance from the data and by its shape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.borders import BLUR, Area, Excerpt, Sheet
from geochange.core.fill import Fill, majority, solid
from geochange.core.linear import quantiles
from geochange.core.recipe import SarUnit
from geochange.core.zero_collar import zero_collar

_CROWD = 0.01  # pixels next to a value, for each that holds it, above which real values reach it
_FEW = 100
_LEAST_REPEATS = 5
_LEAST_LEVELS = 32  # with fewer, the values are codes, and a rare one is no outlier
_RIPPLE = 8  # levels by which JPEG can move pure black or white
# Land is about 25 dB above the noise floor at most, so no ground that a radar measures is darker than this under it.
_UNDER_NOISE_DB = 25
_NOISE_FLOOR_DB = -30  # of Sentinel-1, at its lowest


@dataclass(frozen=True)
class FillEvidence:
    """A sample of the bands of one file. `stored` is (band, pixel), without tagged nodata.

    `scaling` is the first band's scale and offset, and `nodata` its tag.
    """

    stored: NDArray[Any]
    excerpts: Sequence[Excerpt]
    candidates: Sequence[Fill]
    is_difference: bool = False
    sar: SarUnit | None = None
    scaling: tuple[float, float] = (1, 0)
    nodata: float | None = None

    def fills(self) -> list[Fill]:
        """The candidates that are fill, each in the form that the sample shows, and any other fill that it reveals."""
        if self._is_binary_map:
            return []
        if not self._real.size:
            return list(self.candidates)
        found = [*filter(None, map(self._settled, self.candidates)), *self._other_constants(), *self._border_noise()]
        found += filter(None, [zero_collar(self._sheet)]) if self.is_difference else list(self._flat_collar(found))
        found = list({fill.value: fill for fill in found}.values())  # what the sample reveals overrules a candidate
        return [self._with_fringe(fill) for fill in found] + list(self._blurred_nodata())

    def _settled(self, candidate: Fill) -> Fill | None:
        value = candidate.value
        # A difference image is often stretched to its type's top, which then marks the strongest change.
        if self.is_difference and value > 0:
            distance = _distance(self._real, value)
            return candidate if 0 < np.ptp(distance) < distance.min() else None
        if candidate.held == "in any band" and self._is_far_in_each_band(value):
            return candidate
        if value == 0 and self._has_bands_that_end_early():
            return Fill(value, "in any band")
        is_black = self.sar is not None and value == 0 and self._real.min() >= 0
        # In 8 bits, whatever the file's type, calm water is 0 just as fill is.
        is_like_water = is_black and self._is_8_bit
        if not is_like_water and _is_lone(self.stored, self._real, value, self._reach(value)):
            return Fill(value)
        if not (self.stored == value).all(0).any() and not self._is_on_rim(value):
            return None
        if is_black:
            border = self._area(value).border_beside_water(self._level)
            return None if border is None else Fill(value, zone=self._sheet.zone(border))
        return Fill(value) if self._area(value).has_border() else None

    def _other_constants(self) -> Iterator[Fill]:
        """The lowest and highest values, from the outside in, for as long as they are fill."""
        if self.stored.itemsize == 1:
            yield from () if self.sar or self.is_difference else self._off_black_and_white()
            return
        known = [fill.value for fill in self.candidates]
        for side in (-1, 1):
            while (value := self._repeated_extreme(side, known)) is not None:
                if not (fill := self._constant(value, self._real[:, ~np.isin(self._real, known).any(0)])):
                    break
                known.append(value)
                yield fill

    def _repeated_extreme(self, side: int, known: Sequence[float]) -> float | None:
        """From every pixel of the windows, since a few saturated ones slip between the values that are kept."""
        values = side * (self._sheet.high if side > 0 else self._sheet.low)
        while np.isfinite(extreme := np.fmax.reduce(values, axis=None)) and side * float(extreme) in known:
            values = np.where(values == extreme, np.nan, values)
        return side * float(extreme) if np.count_nonzero(values == extreme) >= _LEAST_REPEATS else None

    def _constant(self, value: float, stored: NDArray[Any]) -> Fill | None:
        holds = stored == value
        others = stored[:, ~holds.any(0)]
        if np.unique(others[:, :: 1 + others.shape[1] // 2000]).size < _LEAST_LEVELS:
            return None
        low, high = _bulk(others)
        gap, spread = max(low - value, value - high), high - low
        if gap < 0.1 * spread:
            return None
        beside = np.count_nonzero(np.abs(others.astype(np.float64) - value) <= 0.1 * max(gap, spread))
        if beside > _CROWD * np.count_nonzero(holds):
            return None
        # No ground is this far out. Nearer, it could be a flat roof or a painted patch, unless it is a border.
        area = self._area(value)
        is_far = gap > (5 if solid(area.flags).any() else 2.5) * max(abs(low), abs(high))
        if is_far or (gap > spread and value < 0 <= high and low > -0.1 * high):
            return Fill(value, "in any band")
        is_cut_off = self.is_difference or (self.sar is not None and 0 <= value < low)
        return Fill(value) if not (is_cut_off and gap < spread) and area.has_border() else None

    def _off_black_and_white(self) -> Iterator[Fill]:
        """JPEG can move a whole collar by a few levels."""
        grey = self.stored[0, (self.stored == self.stored[0]).all(0)]
        counts = np.bincount(grey.view(np.uint8), minlength=256)
        for levels in (np.arange(_RIPPLE), 255 - np.arange(_RIPPLE)):
            value = int(levels[counts[levels].argmax()])
            is_spike = counts[value] > max(0.6 * counts[levels].sum(), 0.005 * self.stored.shape[1])
            if value != levels[0] and is_spike and self._levels.size >= _LEAST_LEVELS:
                yield from [Fill(value)] * self._area(value).has_border()

    def _flat_collar(self, found: Sequence[Fill]) -> Iterator[Fill]:
        """Mosaics are also padded with grey or magenta, and JPEG leaves little of a thin frame at its exact value.

        Only a footprint's outline tells such a collar from flat ground.
        """
        if self.stored.itemsize > 1 or self._levels.size < _LEAST_LEVELS:
            return
        sheet = self._sheet
        pairs, counts = np.unique([sheet.low[sheet.rim], sheet.high[sheet.rim]], axis=1, return_counts=True)
        if counts.max(initial=0) <= 0.03 * counts.sum():
            return
        low, high = map(float, pairs[:, counts.argmax()])
        is_colour = high >= _RIPPLE and low <= 255 - _RIPPLE
        value = low if high < _RIPPLE else high  # one that some band holds
        is_known = any(abs(fill.value - value) < _RIPPLE and (self.stored == fill.value).all(0).any() for fill in found)
        if len(self.stored) < 3 if is_colour else is_known:
            return
        distance = np.maximum(np.abs(sheet.low - low), np.abs(sheet.high - high))
        exact, fill = Area(sheet, distance == 0, distance), Fill(value, "in any band")
        if is_colour and low == high:
            fill = Fill(value)
        # Flat ground of any other colour, and a radar's dark water, are rippled too.
        ripple = 0 if is_colour or self.sar else _RIPPLE / 2
        for area, form in ((exact, fill), (exact.with_ripples(), replace(fill, fringe=BLUR, tolerance=exact.halfway))):
            if (collar := area.beyond_footprint()).any() and np.median(distance[collar]) <= ripple:
                yield replace(form, zone=sheet.zone(collar))
                return

    def _has_bands_that_end_early(self) -> bool:
        """At the edge of a swath each band ends at its own place, so that 0 forms a border in some bands only."""
        short = [band for band in self._real if not band.all()]
        if self.stored.itemsize == 1 or self.sar or not short or self._real.min() < 0:
            return False
        for band in short:
            others = band[band > 0]
            if others.size < band.size / 2 or np.unique(others[:: 1 + others.size // 2000]).size < _LEAST_LEVELS:
                return False
            if np.count_nonzero(others < 0.05 * np.median(others)) > _CROWD * (band.size - others.size):
                return False  # dark ground fades into it
        sheet = self._sheet.without(0)
        return bool(Area(sheet, sheet.low == 0, sheet.low).beyond_footprint().any())

    def _border_noise(self) -> Iterator[Fill]:
        """Sentinel-1 scenes can end in strips that hold no echo, and yet are not 0."""
        scale, offset = self.scaling
        if not self.sar or scale < 0 or (self._is_8_bit and self.stored.dtype.name not in ("uint16", "int16")):
            return
        brightest = self._real.max(0)
        land = float(_decibels(np.quantile(brightest, 0.75) * scale + offset, self.sar))
        # Just under a calibrated scene's noise floor, and in coarse numbers, calm water could pass but for its outline.
        trials = [(land - _UNDER_NOISE_DB, self._is_8_bit), *[(min(_NOISE_FLOOR_DB, land - 18), True)] * (land < 5)]
        for decibels, needs_straight_side in trials:
            linear = 10 ** (decibels / (10 if self.sar == "power" else 20))
            ceiling = ((decibels if self.sar == "db" else linear) - offset) / scale
            if np.count_nonzero(brightest <= ceiling) < max(0.001 * brightest.size, _LEAST_REPEATS):
                continue
            sheet = self._sheet if self._is_8_bit else self._sheet.without(0)
            amplitude = 10 ** (_decibels(sheet.high * scale + offset, self.sar).clip(max=200) / 20)
            dark = ~solid(~majority(sheet.high <= ceiling))  # without the holes that speckle leaves
            area = Area(sheet, dark & ~sheet.absent, amplitude)
            strips = area.beyond_footprint() if needs_straight_side else area.outlying_strips()
            if strips.any():
                yield Fill(float(f"{ceiling:.3g}"), "or less in every band", self._sheet.zone(strips))
                return

    def _with_fringe(self, fill: Fill) -> Fill:
        if fill.zone or abs(fill.value) > 1e30 or not (self.stored == fill.value).all(0).any():
            return fill
        fringe, tolerance = self._area(fill.value).blurred_edge()
        return replace(fill, fringe=fringe, tolerance=tolerance)

    def _blurred_nodata(self) -> Iterator[Fill]:
        """JPEG moves the pixels near a collar's edge off the value that the file's tag names."""
        if self.stored.itemsize == 1 and self.nodata is not None and not self.sar and self._sheet.absent.any():
            sheet = self._sheet.with_nodata_as(self.nodata)
            fringe, tolerance = Area(sheet, self._sheet.absent, sheet.distance(self.nodata)).blurred_edge()
            if fringe:
                yield Fill(self.nodata, fringe=fringe, tolerance=tolerance)

    def _is_far_in_each_band(self, value: float) -> bool:
        """Further from the data than they are wide, as a saturated pixel is."""
        bulks = [_bulk(others) for band in self._real if (others := band[band != value]).size]
        return all(max(low - value, value - high) > high - low for low, high in bulks)

    def _reach(self, value: float) -> float:
        """How near a measurement must be to count as next to `value`."""
        typical = float(np.median(_distance(self._real[:, :: 1 + self._real.shape[1] // 5000], value)))
        reach = max(3 * self._level, (0.001 if self.stored.dtype.kind == "f" else 0.01) * typical)
        # A picture's thin tails skip levels, the bright one many.
        if self.stored.itemsize == 1 and np.count_nonzero((self.stored == value).all(0)) < _FEW:
            return max(reach, (0.4 if value > 0 else 0.1) * typical)
        return reach

    def _is_on_rim(self, value: float) -> bool:
        """A thin line along the edge can slip between the values that are kept."""
        ends = (e.high[side] for e in self.excerpts for side in (np.s_[-1], np.s_[:, -1]))
        return any(np.count_nonzero(end == value) > end.size // 2 for end in ends)

    def _area(self, value: float) -> Area:
        distance = self._sheet.distance(value)
        return Area(self._sheet, distance == 0, distance)

    @property
    def _is_binary_map(self) -> bool:
        """Such as forest and other ground, as 1 and 0 or as 255 and 0. Both values are then classes."""
        return len(self.stored) == 1 and not self.sar and np.unique(self.stored).tolist() in ([0, 1], [0, 255])

    @cached_property
    def _sheet(self) -> Sheet:
        return Sheet.of(self.excerpts)

    @cached_property
    def _real(self) -> NDArray[Any]:
        padding = [(self.stored == fill.value).all(0) for fill in self.candidates]
        return self.stored[:, ~np.any(padding, axis=0)] if padding else self.stored

    @cached_property
    def _levels(self) -> NDArray[np.float64]:
        return np.unique(self._real[0, :: 1 + self._real.shape[1] // 5000]).astype(np.float64)

    @property
    def _is_8_bit(self) -> bool:
        return self._levels.size <= 256

    @cached_property
    def _level(self) -> float:
        """The usual step between neighbouring values."""
        return float(np.median(np.diff(self._levels))) if self._levels.size > 1 else 0.0


def _is_lone(stored: NDArray[Any], real: NDArray[Any], value: float, reach: float) -> bool:
    """Real values that reach `value`, as dark water reaches 0, also crowd the levels next to it. Fill is a spike."""
    return bool(
        np.count_nonzero(_distance(real, value) <= reach) <= _CROWD * np.count_nonzero((stored == value).all(0))
    )


def _decibels(values: Any, unit: SarUnit) -> NDArray[Any]:
    return np.asarray(values if unit == "db" else (10 if unit == "power" else 20) * np.log10(np.maximum(values, 1e-30)))


def _bulk(values: NDArray[Any]) -> tuple[float, float]:
    low, high = quantiles(values[..., :: 1 + values.shape[-1] // 5000].astype(np.float64).ravel(), (0.01, 0.99))
    return float(low), float(high)


def _distance(stored: NDArray[Any], value: float) -> NDArray[np.float64]:
    """How far each pixel of (band, pixel) is from holding `value` in every band."""
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(stored.astype(np.float64) - value).max(0).clip(max=1e300))  # so a median is finite
