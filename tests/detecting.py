"""Run the detector on arrays, as the engine does on files."""

from typing import NamedTuple

import numpy as np

from geochange.core.detector import Decision, Difference, Recipe, decide, learn
from geochange.core.histogram import Histogram
from geochange.core.pixels import Pixels


class Run(NamedTuple):
    mask: np.ndarray
    image: np.ndarray
    difference: Difference
    decision: Decision


def window(before, after, valid=None, top=0, left=0, size=None):
    part = np.s_[..., top : size and top + size, left : size and left + size]
    valid = np.ones(before.shape[1:], bool) if valid is None else valid
    values = np.where(valid[part], np.concatenate([before[part], after[part]]), 0)
    return Pixels(np.ascontiguousarray(values, "float32"), valid[part], len(before), top, left)


def run(before, after, valid=None, stride=128, **settings):
    recipe, (height, width) = Recipe(**settings), before.shape[1:]
    corners = [(top, left) for top in range(0, height, stride) for left in range(0, width, stride)]
    difference = learn([window(before, after, valid, *corner, 128) for corner in corners], recipe)
    image = difference.of(window(before, after, valid))
    decision = decide(Histogram.of(image), difference, recipe)
    return Run(decision.mask(decision.grades(image)), image, difference, decision)


def run_given(image, **settings):
    return run(image[None], np.empty((0, *image.shape)), method="given", **settings)
