"""Cloud, its shadow and fresh snow that no layer masks, found by how one date departs from the other.

Each pixel is first flagged by its spectrum alone. The flags around it then tell a cloud from a white roof, and a
shadow from other ground that darkened. Limits are in reflectance, whose scale is estimated from the scene.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from geochange.core.linear import TINY, Doubles, average, quantile
from geochange.core.pixels import Bytes, Flags, Floats
from geochange.core.radiometry import Radiometry

# Flags. The first two are of before, and twice their values are of after.
_BRIGHT, _DIM, _THIN, _SHADOW, SNOW, _WHITE = 1, 4, 16, 32, 64, 128
_HIDING = 3 * _BRIGHT | _SHADOW | SNOW

# Reflectances:
_LAND_SPAN = 0.22  # from the darkest value of a scene to the near infrared of its land, on most land
_DARKEST = 0.04  # the darkest value itself, where the files have an offset that hides it
_THIN_RISE, _THICK_RISE = 0.025, 0.13  # of every visible band, under the fringe of a cloud and under its body
_DAZZLING = 0.75  # in the visible, which no roof reaches
_WET = 0.15  # in the short wave, which no cloud is as dark in
_SNOW_LEVEL = 0.45  # in the visible; silty water has the colour of snow, but is darker
# Ratios:
_NEUTRAL, _TINTED = 1.06, 1.8  # the most that red and the short wave rise beside blue, in a cloud's core and at its rim
_ICY = 0.35  # the short-wave against the visible, under which it is snow or water and not cloud
_DIMMED, _SHADED = 0.8, 0.6  # the most infrared light that is left in a shadow beside a cloud, and in one far from it
_GREY = 0.1  # how much a far shadow may differ between infrared bands; fire dims the near infrared most
_CLOUDY = 0.002  # the share of the sample under cloud from which a date is searched for far shadows
# Pixels:
_SPECK, _BUFFER, _EDGE, _ROOF, _SHADOW_REACH = 1, 2, 3, 12, 10

HALO = 2 * _ROOF + _SHADOW_REACH + _BUFFER


@dataclass(frozen=True, eq=False)
class Clouds:
    """`bands` are the positions in one date of the `visible` ones, bluest first, of the near infrared, and of any
    short-wave ones, longest last. Reflectance is (value - `zero`) / `unit`, in the units of before.
    """

    bands: list[int]
    visible: int
    radiometry: Radiometry
    zero: float
    unit: float
    cloudy: tuple[bool, ...] = (False, False)

    @classmethod
    def of(cls, names: Sequence[str], values: Doubles, clear: Doubles) -> Clouds | None:
        """From (band, point) values of both dates, and weights for clear land. None if the bands cannot tell."""
        visible, infrared = (
            [names.index(n) for n in kind if n in names]
            for kind in (("blue", "green", "red"), ("nir", "swir1", "swir2"))
        )
        if "nir" not in names or not visible or len(visible + infrared) < 3:
            return None
        bands = visible + infrared
        darkest, land = min(quantile(values[band], clear, 0.01) for band in bands), average(values[infrared[0]], clear)
        unit = max(float(land - darkest) / _LAND_SPAN, TINY)
        # One gain for all bands: those fitted to the narrow range of the ground would tint anything as bright as cloud.
        before, after = (date[bands] for date in np.split(average(values, clear), 2))
        gain = np.full(len(bands), np.linalg.norm(before) / (np.linalg.norm(after) + TINY))
        own = Radiometry(gain, before - gain * after)
        clouds = cls(bands, len(visible), own, max(darkest - _DARKEST * unit, 0), unit)
        flags = clouds.flags(values.astype(np.float32))
        return replace(clouds, cloudy=tuple(bool(np.mean(flags & _BRIGHT << date > 0) > _CLOUDY) for date in (0, 1)))

    def flags(self, values: Floats) -> Bytes:
        """What the spectrum of each pixel suggests, for (band, ...) values of both dates."""
        flat, count = values.reshape(len(values), -1), len(self.bands)
        with np.errstate(over="ignore", invalid="ignore"):
            chosen = np.flatnonzero(self._has_moved(flat))  # few, so that clear ground costs little
            rows = [*self.bands, *(band + len(flat) // 2 for band in self.bands)]
            both = self.radiometry.normalised(np.stack([flat[row].take(chosen) for row in rows]))
            both -= np.float32(self.zero)
            both /= np.float32(self.unit)
            before, after = both[:count], both[count:]
            flags = np.zeros(flat.shape[1], np.uint8)
            flags[chosen] = self._of_date(before, after, 0) | self._of_date(after, before, 1)
        return flags.reshape(values.shape[1:])

    def _has_moved(self, flat: Floats) -> Flags:
        moved = np.zeros(flat.shape[1], bool)
        for position in (0, self.visible):
            band, gain, offset = self.bands[position], self.radiometry.gain[position], self.radiometry.offset[position]
            gap = flat[band + len(flat) // 2] * np.float32(gain)
            gap -= flat[band]
            gap += np.float32(offset)
            moved |= np.abs(gap, out=gap) > _THIN_RISE * self.unit
        return moved

    def _of_date(self, own: Floats, other: Floats, date: int) -> Bytes:
        """Most that moved is neither paler nor dimmer in every band, and needs no closer look."""
        nir, left, flags = self.visible, own / other.clip(_THIN_RISE, np.inf), np.zeros(own.shape[1], np.uint8)
        if (paler := np.flatnonzero((own[:nir] - other[:nir]).min(axis=0) > _THIN_RISE)).size:
            flags[paler] = self._of_paler(own.take(paler, 1), other.take(paler, 1), left.take(paler, 1), date)
        if (dimmer := np.flatnonzero((left[nir:].max(axis=0) < _DIMMED) & (left[:nir].max(axis=0) < 1))).size:
            flags[dimmer] |= self._of_dimmer(own.take(dimmer, 1), left.take(dimmer, 1), date)
        return flags

    def _of_paler(self, own: Floats, other: Floats, left: Floats, date: int) -> Bytes:
        nir, rise, has_swir = self.visible, own - other, len(own) > self.visible + 1
        # Cloud scatters blue as much as red, and less in the short wave, where roofs, sand and soil are brightest.
        # Thick cloud covers the haze and the season that the offsets stand for, so its colour is taken without them.
        tint = self.radiometry.offset - self.radiometry.offset.mean()
        colour = rise - np.float32((2 * date - 1) * tint / self.unit)[:, None]  # type: ignore[index]
        # It also covers the blue of the air above dark ground, so its own colour can be whiter than its rise.
        own_colour = own - (date * self.radiometry.offset / self.unit).astype(np.float32)[:, None]
        is_white = np.maximum(own_colour[nir - 1], own_colour[-1] * has_swir) < _NEUTRAL * own_colour[0]
        reddest = np.maximum(colour[nir - 1], colour[-1] * has_swir)
        pale = (reddest < _TINTED * colour[0]) & (2 * own[nir] > own[nir - 1])
        icy = (own[-1] < np.maximum(_ICY * own[0], _WET)) & has_swir
        thick = rise[0] > np.maximum(_THICK_RISE, own[0] / 2)
        kinds = {
            _BRIGHT << date: thick & ~icy,
            _WHITE: (reddest < _NEUTRAL * colour[0]) | (thick & is_white),
            _THIN: ~thick & (left[-1] > _DIMMED),  # silty water is pale too, but dims the infrared
            SNOW: thick & (own[0] > np.where(icy, _SNOW_LEVEL, _DAZZLING)),
        }
        flags: Bytes = np.bitwise_or.reduce([found * np.uint8(flag) for flag, found in kinds.items()]) * pale
        return flags

    def _of_dimmer(self, own: Floats, left: Floats, date: int) -> Bytes:
        nir, has_swir = self.visible, len(own) > self.visible + 1
        # A shadow dims all bands, and leaves the land its colour and its short wave, which water takes.
        dim = (own[nir] > own[nir - 1]) & (own[nir + 1 : nir + 2] > own[nir - 1] * _DIMMED).all(axis=0)
        shaded = (
            (left[nir:].max(axis=0) < _SHADED)
            & (np.ptp(left[nir:], axis=0) < _GREY)
            & (left[:nir].max(axis=0) < _DIMMED)
        )
        flags: Bytes = dim * (np.uint8(_DIM << date) | shaded * np.uint8(_SHADOW * (has_swir and self.cloudy[date])))
        return flags


def may_hide_ground(flags: Bytes) -> Flags:
    return flags & _HIDING > 0


def hidden(flags: Bytes, valid: Flags) -> Flags:
    """The pixels to set aside, given the flags up to `HALO` around them."""
    thin, white = _has(flags, _THIN), _shrunk(_has(flags, _WHITE), _SPECK)
    outside = (~valid).view(np.uint8)
    if (found := _shrunk(_has(flags, SNOW | _SHADOW), _SPECK)).any():
        found = _grown(found, _SPECK) | (_grown(found, _SPECK + _EDGE) & _has(flags, 3 * _DIM))  # with the penumbra
    for date in (0, 1):
        bright = _has(flags, _BRIGHT << date)
        if not (white & (body := _shrunk(bright, _SPECK))).any():
            continue
        # A roof ends at its wall. A cloud fades out over a pixel or more, or is wider than roofs are.
        is_soft = 2 * _count(thin, _EDGE) > _count(bright - body, _EDGE)
        is_wide = _shrunk(bright | outside, _ROOF).view(bool)  # it may go on where the data ends
        cloud = _grown(body & white & (is_soft | is_wide).view(np.uint8), _ROOF) & (bright | thin)
        found |= cloud | (_grown(_shrunk(_has(flags, _DIM << date), _SPECK), _SPECK) & _grown(cloud, _SHADOW_REACH))
    return (_grown(found, _BUFFER) > outside).view(bool)


def _has(flags: Bytes, flag: int) -> Bytes:
    return (flags & flag > 0).view(np.uint8)


def _grown(image: Bytes, radius: int) -> Bytes:
    return np.asarray(cv2.dilate(image, np.ones((2 * radius + 1,) * 2, np.uint8)), np.uint8)


def _shrunk(image: Bytes, radius: int) -> Bytes:
    return np.asarray(cv2.erode(image, np.ones((2 * radius + 1,) * 2, np.uint8)), np.uint8)


def _count(image: Bytes, radius: int) -> Bytes:
    return np.asarray(cv2.boxFilter(image, -1, (2 * radius + 1,) * 2, normalize=False), np.uint8)
