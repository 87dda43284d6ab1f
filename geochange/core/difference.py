"""What every difference method offers, once it has learnt from a sample."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from geochange.core.classes import Scale
from geochange.core.pixels import Bytes, Floats, Pixels


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference(ABC):
    """A fitted stage that turns any window of a pair into its difference image. It is small and picklable.

    It has two parts, so that halos are taken from a few planes and never from the inputs: `planes` sees each pixel
    alone, and `image` sees the planes up to `halo` pixels around. Neither may estimate anything from its window.
    Windows agree on the image if they begin on multiples of four pixels, and nearly agree otherwise.
    `scale` gives the image's landmarks. If its units are unknown, `shows_change` says that the sample already
    did. An image with an `exact_cut` has no noise, and needs no fit. `facts` and `notes` are for the summary.
    """

    halo: int = 0
    scale: Scale | None = None
    shows_change: bool = False
    exact_cut: float | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    needs_more_sample: bool = False  # few windows showed the land beside a sea, or each part of a mosaic

    @property
    def takes_integers(self) -> bool:
        """Whether `planes` and `delta` accept values that are still integers, which halves the memory they read."""
        return False

    @abstractmethod
    def planes(self, pixels: Pixels) -> Floats:
        """(plane, row, col), NaN where missing. It uses no neighbour, and may overwrite `pixels.values`."""

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        """The difference image, (row, col), high where the ground changed and NaN where it is missing.

        With it comes the `Cause` of each pixel that the stage sets aside, 0 elsewhere, or None if it sets none aside.
        Those pixels end as nodata whatever the image holds. It may overwrite `planes`.
        """
        return planes[0], None

    @abstractmethod
    def delta(self, pixels: Pixels) -> Floats:
        """(band, row, col): after minus before, not smoothed, NaN where missing."""

    def ground(self, pixels: Pixels) -> Pixels:
        """The bands that show the ground, without any others that the stage reads."""
        return pixels

    def of(self, pixels: Pixels) -> Floats:
        """Both parts at once, NaN where a pixel is missing or set aside."""
        image, causes = self.image(self.planes(pixels))
        return image if causes is None else np.where(causes, np.float32(np.nan), image)

    def describe(self) -> dict[str, Any]:
        """What was learnt, as plain values."""
        return {**self.facts, "notes": list(self.notes)}


@dataclass(frozen=True, eq=False)
class Prepared(Difference):
    """A `method` that works on pixels which were first put through `prepare`."""

    prepare: Callable[[Pixels], Pixels]
    method: Difference

    @classmethod
    def by(cls, prepare: Callable[[Pixels], Pixels], method: Difference, **traits: Any) -> Prepared:
        return cls(prepare, method, **{key.name: getattr(method, key.name) for key in fields(Difference)} | traits)

    def planes(self, pixels: Pixels) -> Floats:
        return self.method.planes(self.prepare(pixels))

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        return self.method.image(planes)

    def delta(self, pixels: Pixels) -> Floats:
        return self.method.delta(self.prepare(pixels))
