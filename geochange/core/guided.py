"""A wide mean that stops at the edges of fields and roofs: the guided filter (He, Sun and Tang, 2013)."""

import cv2
import numpy as np

from geochange.core.filters import Smoother, halved
from geochange.core.pixels import Flags, Floats

STEP = 4  # it works on squares of this many pixels a side, so windows agree if they begin on multiples of it
_RADIUS = 7  # in those squares
_EDGE = 3.0  # a contrast that is an edge as much as texture, in units of the scene's mean texture
_WILDEST = 3000  # in the same units; the square of more would drown the sums of its neighbours

HALO = STEP * (_RADIUS + 1)


def guided_mean(image: Floats, greys: Floats, valid: Flags) -> Floats:
    """What a local regression on both dates' `greys`, which are 0 where missing, predicts of `image`."""
    share = None if valid.all() else _coarse(valid.astype(np.float32))
    value, before, after = planes = [_coarse(plane) for plane in (image if share is None else image * valid, *greys)]
    if share is not None:
        for plane in planes:
            plane /= share.clip(STEP**-2)
    smoother = Smoother(np.ones(value.shape, bool) if share is None else share > 0)

    def mean(plane: Floats) -> Floats:
        return smoother.square(plane, _RADIUS)

    level, usual_before, usual_after = mean(value), mean(before), mean(after)
    var_before = np.abs(mean(before * before) - usual_before * usual_before) + _EDGE**2
    var_after = np.abs(mean(after * after) - usual_after * usual_after) + _EDGE**2
    shared = mean(before * after) - usual_before * usual_after
    with_before, with_after = mean(before * value) - usual_before * level, mean(after * value) - usual_after * level
    told = (var_after * with_before - shared * with_after) * (before - usual_before)
    told += (var_before * with_after - shared * with_before) * (after - usual_after)
    level += told / np.maximum(var_before * var_after - shared * shared, _EDGE**2 * (var_before + var_after) / 2)
    return np.asarray(cv2.resize(level, None, fx=STEP, fy=STEP), np.float32)[: len(valid), : valid.shape[1]]


def _coarse(plane: Floats) -> Floats:
    coarse: Floats = halved(halved(plane)).clip(-_WILDEST, _WILDEST)
    cv2.patchNaNs(coarse)
    return coarse
