"""Smoothing that takes nothing from missing pixels."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags, Floats


def reach(sigma: float) -> int:
    """The radius at which a Gaussian is cut off."""
    return math.ceil(2 * sigma)


def missing_as_nan(image: Floats, valid: Flags) -> Floats:
    """Overwrite the missing pixels of an image, or of each band of a stack."""
    if not valid.all():
        np.copyto(image, np.nan, where=~valid)
    return image


def nan_as_zero(planes: Floats) -> Flags:
    """Overwrite the missing pixels of (plane, row, col) with 0, and say which pixels are valid."""
    valid: Flags = planes[0] == planes[0]
    if not valid.all():
        np.copyto(planes, 0, where=~valid)
    return valid


def halved(image: NDArray[Any]) -> NDArray[Any]:
    """The mean of each 2 x 2 pixels. A wide mean of those is nearly that of the image, at a quarter of the cost.

    Windows of a scene agree on the result if they begin on even rows and columns.
    """
    height, width = image.shape
    if height % 2 or width % 2:
        image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def doubled(image: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Back from `halved` to an image of that shape, by linear interpolation."""
    return cv2.resize(image, None, fx=2, fy=2)[: shape[0], : shape[1]]


def halved_reach(radius: int) -> int:
    """How far a filter of that radius reaches, between `halved` and `doubled`."""
    return 2 * radius + 2


class Smoother:
    """Weighted means over the valid pixels of one window. Missing pixels must hold finite values."""

    def __init__(self, valid: Flags) -> None:
        self._weight = None if valid.all() else valid.astype(np.float32)

    def gaussian(self, image: Floats, sigma: float) -> Floats:
        size = 2 * reach(sigma) + 1
        return self._mean(image, lambda layer: cv2.GaussianBlur(layer, (size, size), sigma))

    def square(self, image: Floats, radius: int) -> Floats:
        size = 2 * radius + 1
        return self._mean(image, lambda layer: cv2.blur(layer, (size, size)))

    def wide(self, image: Floats, radius: int) -> Floats:
        """A square at half the resolution, in which `radius` is counted."""
        size = 2 * radius + 1
        return self._mean(image, lambda layer: doubled(cv2.blur(halved(layer), (size, size)), layer.shape))

    def _mean(self, image: Floats, blur: Callable[[Floats], Any]) -> Floats:
        mean: Floats = blur(image if self._weight is None else image * self._weight)
        if self._weight is not None:
            mean /= blur(self._weight) + np.float32(1e-12)
        return mean
