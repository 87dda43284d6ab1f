"""A collar of 0 around a ready-made difference image, in which 0 can also mean that nothing changed."""

import numpy as np

from geochange.core.borders import Area, Sheet
from geochange.core.fill import Fill

_LEAST_LEVELS = 32  # with fewer, the values are codes
_ROUGH = 0.05  # the least step that noise makes between neighbours, as a share of the range of its calmer half
_NEARLY_ALL = 0.9
_LEAST_IMAGE = 0.3  # of the scene; anything smaller may be a patch of change


def zero_collar(sheet: Sheet) -> Fill | None:
    """0 is fill if the image holds unchanged ground with noise of its own, and 0 lies only around that image.

    It is a measurement where small values were set to 0, or around a smooth change such as a pit.
    """
    zeros = Area(sheet, sheet.low == 0, sheet.distance(0))
    if not zeros.outer.any() or zeros.outer.sum() < _NEARLY_ALL * zeros.flags.sum():
        return None
    image = sheet.without(0).low.astype(np.float64)
    values, steps = np.abs(image[:, 1:]), np.abs(np.diff(image))
    values, steps = values[np.isfinite(steps)], steps[np.isfinite(steps)]
    if np.unique(values[:: 1 + values.size // 2000]).size < _LEAST_LEVELS:
        return None
    low, middle, high = np.quantile(values, (0.01, 0.5, 0.99))
    if np.median(steps[values <= middle]) < _ROUGH * (middle - low):
        return None
    # Signed noise passes through 0. That of a magnitude is a hump with a long tail, and could be a patch of change too.
    is_signed = np.nanmin(image) < 0 < np.nanmax(image) and low < 0.1 * middle
    is_framed = (zeros.outer & zeros.beyond_data).sum() > _NEARLY_ALL * zeros.outer.sum()
    is_magnitude = is_framed and values.size > _LEAST_IMAGE * image.size and high - middle > 1.25 * (middle - low)
    if not (is_signed or is_magnitude):
        return None
    return Fill(0, zone=sheet.zone(zeros.outer) if (values == values.round()).all() else None)  # integers do hit 0
