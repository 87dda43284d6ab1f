"""Open water, where the bands reveal it. It takes no part in the fit, and only its coming or going is change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.linear import TINY, Doubles, quantile, quantiles
from geochange.core.pixels import Floats

_DARK = 0.4  # water lies in this lowest share of the infrared's range, from the darkest value to bright land
_CLEARLY = 0.1  # a wetness beyond doubt
_DRY_LAND = 3  # how many times as far from the limit land must be, since shade and mud come close
_SHORE_MOVE = 1.4  # what it adds to the magnitude when land clearly became water, or water land


@dataclass(frozen=True, eq=False)
class Water:
    """Water is darker in the infrared than in green (McFeeters, 1996; Xu, 2006), and far darker there than land.

    Each field holds a value for before and one for after: the positions of the two bands, the infrared value that
    water stays under, and the infrared's range. All come from that date alone, so its units do not matter.
    """

    green: list[int]
    infrared: list[int]
    limit: list[float]
    span: list[float]

    @classmethod
    def of(cls, names: Sequence[str], values: Doubles, land: Doubles) -> Water | None:
        """From (band, point) values of both dates, and weights that favour land. None if the bands cannot tell."""
        # Silt is bright in the near infrared, so the short-wave band is the surer one.
        infrared = next((name for name in ("swir1", "nir") if name in names), None)
        if not infrared or "green" not in names:
            return None
        greens, infrareds = ([names.index(name), names.index(name) + len(names)] for name in ("green", infrared))
        darkest = [float(quantiles(date, 0.01).min()) for date in np.split(values, 2)]
        span = [
            max(quantile(values[band], land, 0.9) - low, TINY) for band, low in zip(infrareds, darkest, strict=True)
        ]
        return cls(greens, infrareds, [low + _DARK * size for low, size in zip(darkest, span, strict=True)], span)

    def wetness(self, values: Floats) -> list[Floats]:
        """For each date of (band, ...) values: above 0 on water, and 1 or more where that is beyond doubt."""
        dates = []
        for green, infrared, limit, span in zip(self.green, self.infrared, self.limit, self.span, strict=True):
            visible = values[green].astype(np.float32, copy=False)
            wetness = visible * np.float32(0.5)  # under this it is water, even with no land in sight
            np.minimum(wetness.clip(np.float32(limit), np.inf, out=wetness), visible, out=wetness)
            wetness -= values[infrared]
            with np.errstate(over="ignore"):
                wetness *= np.float32(1 / (_CLEARLY * span))
            dates.append(wetness)
        return dates

    def weigh(self, magnitude: Floats, values: Floats) -> None:
        """Silence water that stayed water, whatever its waves, glint or silt, and stress a shore that moved."""
        before, after = self.wetness(values)
        drier, wetter = np.minimum(before, after), np.maximum(before, after, out=before)
        if wetter.max() > 0:
            magnitude += np.float32(_SHORE_MOVE) * np.minimum(wetter, drier / -_DRY_LAND, out=wetter).clip(
                0, 1, out=wetter
            )
            np.copyto(magnitude, 0, where=drier > 0)
