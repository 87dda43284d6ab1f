"""What every way of telling classes offers."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from geochange.core.difference import Difference
from geochange.core.pixels import CHANGED, NODATA, UNCHANGED, Bytes, Pixels


@dataclass(frozen=True)
class MapClass:
    """A value of the class map. One that is not `is_change`, such as permanent water, lies on unchanged ground."""

    value: int
    name: str
    colour: tuple[int, int, int]
    is_change: bool = True


@dataclass(frozen=True, eq=False)
class Labeller:
    """A fitted stage, small and picklable. As it stands, it puts all change in its first class.

    Labels are made in the first pass, while the pixels are at hand, and before it is known which of them changed.
    With a `halo`, each pixel then takes the commonest label within that reach.
    """

    classes: tuple[MapClass, ...]
    halo: int = 0

    def labels(self, pixels: Pixels) -> Bytes:
        """(row, col): the class of each pixel, should it turn out changed. It leaves `pixels` as they are."""
        return np.full(pixels.valid.shape, self.classes[0].value, np.uint8)

    def voted(self, labels: Bytes) -> Bytes:
        """Pixels labelled NODATA have no vote."""
        if not self.halo:
            return labels
        side, most, winner = (2 * self.halo + 1,) * 2, np.zeros_like(labels), labels.copy()
        for value in (one.value for one in self.classes):
            own = (labels == value).view(np.uint8)
            votes = 2 * cv2.boxFilter(own, -1, side, normalize=False, borderType=cv2.BORDER_CONSTANT) + own
            np.copyto(winner, np.uint8(value), where=votes > most)
            np.maximum(most, votes, out=most)
        return winner

    def classes_of(self, mask: Bytes, labels: Bytes) -> Bytes:
        """The class map: 0 where nothing changed and no class lies, and 255 where the mask is."""
        on_unchanged, on_changed = self._tables
        classes = np.asarray(cv2.LUT(labels, on_unchanged), np.uint8) if on_unchanged.any() else mask.copy()
        cv2.copyTo(cv2.LUT(labels, on_changed), (mask == CHANGED).view(np.uint8), classes)
        if on_unchanged.any():
            classes[mask == NODATA] = NODATA
        return classes

    @cached_property
    def _tables(self) -> Bytes:
        """The class of each label on unchanged ground, and on changed."""
        tables = np.array([[UNCHANGED] * 256, [self.classes[0].value] * 256], np.uint8)
        for one in self.classes:
            tables[int(one.is_change), one.value] = one.value
        return tables


@dataclass(frozen=True, eq=False, kw_only=True)
class GroundLabeller(Labeller):
    """Tells classes as `pair` would, where the pixels of `difference` hold more than the two dates."""

    pair: Labeller
    difference: Difference

    @classmethod
    def around(cls, pair: Labeller, difference: Difference) -> "GroundLabeller":
        return cls(pair.classes, pair.halo, pair=pair, difference=difference)

    def labels(self, pixels: Pixels) -> Bytes:
        return self.pair.labels(self.difference.ground(pixels))
