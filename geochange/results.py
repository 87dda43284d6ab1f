"""What a finished job says about itself."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from geochange.core.linear import Doubles
from geochange.core.mixture import Gaussian
from geochange.core.pixels import Bytes, Flags, Floats

ZoneAreas = dict[str, dict[str, float]]
"""Square metres by zone, then by class, with `unchanged` and `unseen` last."""


@dataclass(frozen=True)
class Summary:
    """One job's outcome. It is printed by `--json`, saved as `output.summary` and kept in the mask's tags."""

    status: Literal["done", "up_to_date"]
    name: str | None
    verdict: Literal["change", "no_change"]
    reason: str
    threshold: float | None
    overruled: bool
    mixture: dict[str, dict[str, float]]  # unchanged, changed: prior, mean, variance
    separation: float
    converged: bool
    iterations: int
    pixels: dict[str, int]  # unchanged, changed, nodata
    nodata_by_cause: dict[str, int]  # missing, fill, cloud, undefined, excluded, outside_aoi
    changed_area_m2: float | None
    method: str  # in words
    bands: list[str]
    radiometry: dict[str, Any]  # gain and offset per band, when the dates were normalised
    shift: dict[str, Any] | None  # rows, cols, agreement, windows, correction
    grid: dict[str, Any]  # height, width, crs, transform, pixel_size
    inputs: dict[str, str]  # before and after, or image; never with credentials
    notes: list[str]  # what was masked, resampled or assumed, a sentence each
    version: str
    outputs: dict[str, str] = field(default_factory=dict)
    classes: list[dict[str, Any]] = field(default_factory=list)  # value, name, pixels, area_m2; if they were told
    outside_images: int = 0  # the nodata pixels that no date holds, such as the fill around a clipped outline
    scenes: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # of each side: date and path, by date
    examples: dict[str, Any] | None = None  # changed, unchanged, skipped, agreement
    given_delta: float | None = None  # decision.delta with its sign; `threshold` is its size

    @property
    def seen_share(self) -> float:
        """The share of the ground to be mapped that both dates show."""
        unwanted = self.nodata_by_cause["outside_aoi"] + self.nodata_by_cause.get("excluded", 0) + self.outside_images
        wanted = sum(self.pixels.values()) - unwanted
        return (self.pixels["changed"] + self.pixels["unchanged"]) / max(wanted, 1)

    @property
    def unseen_by_cause(self) -> dict[str, int]:
        """`nodata_by_cause` without the ground outside the images. What is then left of fill counts as missing."""
        causes = dict(self.nodata_by_cause)
        if self.outside_images:
            causes["missing"] += causes.pop("fill") - self.outside_images
        return causes

    @property
    def changed_share(self) -> float:
        """The share of the seen ground that changed."""
        return self.pixels["changed"] / max(self.pixels["changed"] + self.pixels["unchanged"], 1)

    @property
    def statement(self) -> str:
        """The verdict in words."""
        seen = f"{percent(self.seen_share)} of the area could be seen."
        if self.verdict == "no_change":
            return f"No change found. {seen}"
        if not self.pixels["changed"]:
            return f"No pixel is mapped as changed. {seen}"
        size = f"{self.pixels['changed']:,} pixels" if self.changed_area_m2 is None else area(self.changed_area_m2)
        return f"Changed: {size}, {percent(self.changed_share)} of the seen ground. {seen}"

    @staticmethod
    def size_of(entry: dict[str, Any]) -> str:
        """That of one of `classes`, in words."""
        return f"{entry['pixels']:,} pixels" if entry["area_m2"] is None else f"{hectares(entry['area_m2'])} ha"

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        derived = {"statement": self.statement, "changed_share": self.changed_share, "seen_share": self.seen_share}
        return {key: _finite(value) for key, value in asdict(self).items()} | derived

    def __repr__(self) -> str:
        name = f" of {self.name!r}" if self.name else ""
        return f"<geochange.Summary{name}: {self.status}. {self.statement}>"


@dataclass(frozen=True)
class Failure:
    """A pair of a batch that could not be mapped."""

    name: str | None
    error: str
    status: Literal["failed"] = "failed"

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Preview:
    """The scene at every n-th pixel, at most about 1200 on a side. Floats are NaN where missing."""

    before: Floats  # (band, row, col); for a ready-made difference image, the image
    after: Floats  # (band, row, col); no bands for a ready-made difference image
    difference: Floats
    mask: Bytes
    bands: tuple[str, ...]  # names of the bands held here: all of them, or a few of a long stack
    sar: str | None
    classes: Bytes | None = None
    outside: Flags | None = None  # beyond the area of interest, or beyond the images' own outline


@dataclass(frozen=True)
class PixelHistory:
    """One pixel's `quantity`: `observed` on `days`, and `expected` along `curve`. Days count from 1970."""

    row: int
    col: int
    quantity: str
    days: Doubles
    observed: Floats
    curve: Doubles
    expected: Floats
    began: float | None


@dataclass(frozen=True)
class Timeline:
    """The `days` that a monitor watched, and the area, or else the pixels, that changed on each number of a date."""

    days: list[str]
    sizes: dict[int, float]
    pixels: list[PixelHistory]


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def percent(share: float) -> str:
    """A share that never rounds to none or all unless it is."""
    if 0 < share < 0.0001:
        return "under 0.01%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{100 * share:.{2 if share < 0.01 else 3}g}%"


def in_words(gaussian: Gaussian) -> str:
    return f"prior {gaussian.prior:.5f} mean {gaussian.mean:.6g} variance {gaussian.variance:.6g}"


def area(square_metres: float) -> str:
    if square_metres < 1e4:
        return f"{square_metres:,.0f} m²"
    return f"{square_metres / 1e4:,.2f} ha" if square_metres < 1e6 else f"{square_metres / 1e6:,.2f} km²"


def hectares(square_metres: float) -> str:
    """One unit for a whole table, in which no area rounds to none unless it is."""
    return "0" if not square_metres else "<0.01" if square_metres < 50 else f"{square_metres / 1e4:,.2f}"
