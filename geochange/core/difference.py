"""What every difference method offers, once it has learnt from a sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

from geochange.core.pixels import Floats, Pixels

Footing = Literal["firm", "narrow", "none"]
"""How much of the sample is surely unchanged. Unless the footing is firm, the sample has already shown change."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference(ABC):
    """Turns any window of a pair into its difference image.

    `halo` is how many pixels away a value can be felt. If `noise_bands` is not 0, the image combines that many bands
    and noise alone gives values near 1. `facts` and `notes` are for the summary.
    """

    halo: int = 0
    noise_bands: int = 0
    footing: Footing = "firm"
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def takes_integers(self) -> bool:
        """Whether `image` also accepts values that are still integers, which halves the memory it has to go through."""
        return False

    @abstractmethod
    def image(self, pixels: Pixels) -> Floats:
        """(row, col), high where the ground changed and NaN where it is missing. May overwrite `pixels.values`."""

    @abstractmethod
    def delta(self, pixels: Pixels) -> Floats:
        """(band, row, col): after minus before, normalised but not smoothed, NaN where missing."""

    def describe(self) -> dict[str, Any]:
        """What was learnt, as plain values."""
        return {**self.facts, "notes": list(self.notes)}
