"""How far the colour of the ground turned between two dates, whatever its brightness did."""

from collections.abc import Sequence

import numpy as np

from geochange.core.linear import TINY, Doubles


def haze_free(values: Doubles, names: Sequence[str]) -> list[Doubles]:
    """Each date's infrared bands, which see through haze and smoke, or all its bands if it has no two of those."""
    infrared = [band for band, name in enumerate(names) if name.startswith(("nir", "swir"))]
    return [date[infrared] if len(infrared) > 1 else date for date in np.split(values, 2)]


def spectral_angle(values: Doubles, names: Sequence[str]) -> Doubles:
    """How far the colour of (band, point) values turned between the dates."""
    before, after = (date / (np.linalg.norm(date, axis=0) + TINY) for date in haze_free(values, names))
    angle: Doubles = np.linalg.norm(after - before, axis=0)
    return angle
