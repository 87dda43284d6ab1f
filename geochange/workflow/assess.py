"""Judges a mask against a reference map, or estimates the changed area from labelled points."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.assess.class_map import ClassMap, open_class_map
from geochange.assess.labels import Labels
from geochange.assess.points import Point, read_points
from geochange.assess.reference import open_reference
from geochange.core import accuracy
from geochange.core.accuracy import LEAST_PER_CLASS, Agreement, Estimate, Estimates
from geochange.core.pixels import CHANGED, NODATA
from geochange.cube.grids.areas import PixelAreas
from geochange.cube.grids.overlap import ground_to_pixels
from geochange.errors import InputError, OutputError
from geochange.outputs.cog import CogWriter
from geochange.outputs.staging import Staging
from geochange.outputs.tiff import Packer
from geochange.results import percent

_OUTCOMES = {
    accuracy.CORRECT_REJECTION: ("correct rejection", (255, 255, 255, 255)),
    accuracy.HIT: ("hit", (64, 64, 64, 255)),
    accuracy.MISS: ("miss", (0, 114, 178, 255)),
    accuracy.FALSE_ALARM: ("false alarm", (230, 159, 0, 255)),
}
OUTCOME_KEY = ", ".join(f"{value} {name}" for value, (name, _) in _OUTCOMES.items())


@dataclass(frozen=True)
class Comparison:
    agreement: Agreement
    unseen_change: int  # pixels that changed in the reference and are nodata in the mask
    output: str | None
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        rest = {"compared": self.agreement.compared, "unseen_change": self.unseen_change, "output": self.output}
        return self.agreement.scores() | asdict(self.agreement) | rest | {"notes": self.notes}


@dataclass(frozen=True)
class Survey:
    """Areas are in square metres if `georeferenced`, and otherwise in pixels.

    `counts`, `mapped_areas` and the estimates go by `names`, of which those at `changes` count as change.
    """

    estimates: Estimates
    counts: list[list[int]]
    names: tuple[str, ...]
    changes: list[int]
    mapped_areas: list[float]
    georeferenced: bool
    notes: list[str]

    @property
    def mapped_area(self) -> float:
        return sum(self.mapped_areas[position] for position in self.changes)

    @property
    def seen_area(self) -> float:
        return sum(self.mapped_areas)

    @property
    def changed_area(self) -> Estimate:
        return self.area_of(self.estimates.changed_share)

    def area_of(self, share: Estimate) -> Estimate:
        return Estimate(share.value * self.seen_area, share.ci95 * self.seen_area)

    def as_dict(self) -> dict[str, Any]:
        found, area = self.estimates, self.changed_area
        areas = {"changed_area_m2": area.value, "changed_area_ci95_m2": area.ci95}
        areas |= {"mapped_area_m2": self.mapped_area, "seen_area_m2": self.seen_area}
        said: dict[str, Any] = dict(areas) if self.georeferenced else dict.fromkeys(areas)
        for key, one in (("changed_share", found.changed_share), ("overall_accuracy", found.overall)):
            said |= {key: one.value, f"{key}_ci95": one.ci95}
        for key, both in (("users_accuracy", found.users), ("producers_accuracy", found.producers)):
            said[key] = {name: each and each.value for name, each in zip(self.names, both, strict=True)}
            said[f"{key}_ci95"] = {name: each and each.ci95 for name, each in zip(self.names, both, strict=True)}
        sides = np.eye(2, dtype=int)[[int(position in self.changes) for position in range(len(self.names))]]
        (quiet, misses), (alarms, hits) = (sides.T @ self.counts @ sides).tolist()
        counts, classes = Agreement(quiet, hits, misses, alarms), list(map(self._about, range(len(self.names))))
        return said | asdict(counts) | {"points": counts.compared, "classes": classes, "notes": self.notes}

    def _about(self, position: int) -> dict[str, Any]:
        area = self.area_of(share := self.estimates.shares[position])
        areas = {"area_m2": area.value, "area_ci95_m2": area.ci95, "mapped_area_m2": self.mapped_areas[position]}
        return {
            "name": self.names[position],
            **(areas if self.georeferenced else dict.fromkeys(areas)),
            "share": share.value,
            "share_ci95": share.ci95,
            "points": dict(zip(self.names, self.counts[position], strict=True)),
        }


def compare_with_reference(
    mask: str | Path, reference: str | Path, *, output: str | Path | None = None, overwrite: bool = False
) -> Comparison:
    """Count agreement over the pixels that both maps classify. `output` gets a map of hits and errors."""
    targets = [Path(output)] if output else []
    if targets and targets[0].suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"Cannot write the map of errors to {output}: the name must end in .tif.")
    with ExitStack() as stack:
        source = stack.enter_context(open_class_map(mask))
        truth = stack.enter_context(open_reference(str(reference), source))
        staging = stack.enter_context(Staging(targets, inputs=source.files + truth.files, overwrite=overwrite))
        writer = stack.enter_context(_outcome_writer(staging, targets[0], source)) if targets else None
        counts, unseen = np.zeros(len(_OUTCOMES), np.int64), 0
        for window in source.blocks:
            mapped, real = source.read(window), truth.read(window)
            found = accuracy.outcomes(mapped, real)
            counts += [np.count_nonzero(found == outcome) for outcome in _OUTCOMES]
            unseen += int(np.count_nonzero((mapped == NODATA) & (real == CHANGED)))
            if writer:
                writer.write(writer.packer.tiles(window, found))
        if not counts.any():
            raise InputError(f"{truth.label} labels no pixel that {source.label} maps. Check their places and nodata.")
        if writer:
            writer.finish({"CLASSES": OUTCOME_KEY, "MASK": source.label, "REFERENCE": truth.label})
        staging.commit()
    agreement, notes = Agreement(*counts.tolist()), source.notes + truth.notes
    if unseen:
        notes.append(f"{unseen:,} changed pixels of the reference are nodata in the mask, and are in no score.")
    elif not agreement.true_positive + agreement.false_negative:
        notes.append(f"{truth.label} shows no change here. If it should, check that its nodata tag is not 255 or 1.")
    return Comparison(agreement, unseen, str(output) if output else None, notes)


def _outcome_writer(staging: Staging, target: Path, source: ClassMap) -> CogWriter:
    colours = {value: colour for value, (_, colour) in _OUTCOMES.items()}
    draft, bands = staging.draft(target), [OUTCOME_KEY]
    return CogWriter(draft, source.grid, Packer("uint8", 1, NODATA), bands=bands, colours=colours, shown_as=target)


def estimate_from_samples(mask: str | Path, samples: str | Path, *, skip_unlabelled: bool = False) -> Survey:
    """Area and accuracy from points that were drawn at random within each class of this mask."""
    samples = Path(samples)
    with open_class_map(mask) as source:
        points = read_points(samples, source.grid, labels := Labels(source.classes))
        labels.refuse_ambiguous(str(samples))
        places = np.array([[point.x for point in points], [point.y for point in points]])
        cols, rows = ground_to_pixels(places, source.grid.crs, source.grid)
        refuse_examples(samples, points, np.floor([rows, cols]), source)
        areas = PixelAreas.of(source.grid)
        mapped, pixels, totals = _look_up(source, np.floor(rows), np.floor(cols), areas)
    if astray := [point for point, value in zip(points, mapped, strict=True) if value == NODATA]:
        raise InputError(
            f"{samples}: off the map or on nodata: {_places(astray)}. The first is at x {astray[0].x:.12g}, "
            f"y {astray[0].y:.12g}.\nx and y must be in the CRS of {source.label}, and the sample drawn from that mask."
        )
    notes = list(source.notes)
    if blank := [point for point in points if point.reference is None]:
        if not skip_unlabelled:
            raise InputError(
                f"{samples}: unlabelled: {_places(blank)}.\n{labels.advice} in the reference column. "
                "For points that cannot be judged, pass --skip-unlabelled."
            )
        notes.append(
            f"Left out as unlabelled: {_places(blank)}. If these differ from the rest, the estimate is biased."
        )
    counts = np.zeros((len(source.names),) * 2, np.int64)
    for point, value in zip(points, mapped, strict=True):
        if point.reference is not None:
            counts[value, point.reference] += 1
    _refuse_thin_classes(samples, source.names, counts, pixels)
    notes += _doubts_about_places(points, rows, cols) + _doubts_about_intervals(source.names, counts, pixels)
    estimates = accuracy.stratified_estimates(counts, totals, source.changes)
    return Survey(estimates, counts.tolist(), source.names, source.changes, totals, areas is not None, notes)


def refuse_examples(samples: Path, points: list[Point], pixels: NDArray[np.float64], source: ClassMap) -> None:
    if taught := [points[position] for position in np.flatnonzero(source.examples.holds(*pixels))]:
        raise InputError(
            f"{samples}: used as examples for {source.label}: {_places(taught)}.\nA map agrees with what taught it, "
            "so they cannot judge it. Draw points with `geochange sample`, which avoids the examples."
        )


def _look_up(
    source: ClassMap, rows: NDArray[np.float64], cols: NDArray[np.float64], areas: PixelAreas | None
) -> tuple[NDArray[np.uint8], list[int], list[float]]:
    """In one pass: the class under each point, and each class's pixels and area."""
    mapped, pixels, totals = np.full(len(rows), NODATA, np.uint8), [0] * len(source.names), [0.0] * len(source.names)
    for window in source.blocks:
        classes = source.strata(window)
        here = (rows >= window.top) & (rows < window.bottom) & (cols >= window.left) & (cols < window.right)
        mapped[here] = classes[rows[here].astype(int) - window.top, cols[here].astype(int) - window.left]
        for value in range(len(source.names)):
            pixels[value] += (count := int(np.count_nonzero(flags := classes == value)))
            totals[value] += areas.total(flags, window) if areas else count
    return mapped, pixels, totals


def _refuse_thin_classes(samples: Path, names: Sequence[str], counts: NDArray[np.int64], pixels: list[int]) -> None:
    if not counts.any():
        raise InputError(f"{samples} has no labelled point. Fill in its reference column.")
    for name, size, there in zip(names, counts.sum(axis=1), pixels, strict=True):
        if size < min(2, there):
            raise InputError(
                f"{samples} has {size} labelled on ground mapped as {name}, and an interval needs at least 2 points "
                "there. Draw the points with `geochange sample`."
            )


def _doubts_about_places(points: list[Point], rows: NDArray[np.float64], cols: NDArray[np.float64]) -> list[str]:
    notes = []
    _, firsts = np.unique(np.floor([rows, cols]), axis=1, return_index=True)
    if repeats := [points[index] for index in np.setdiff1d(np.arange(len(points)), firsts)]:
        notes.append(f"On the same pixel as an earlier point, and counted again: {_places(repeats)}.")
    offsets = np.abs(np.array([rows, cols]) % 1 - 0.5).max(axis=0)
    if moved := [point for point, offset in zip(points, offsets, strict=True) if point.numbered and offset > 0.25]:
        notes.append(
            f"Not at a pixel's centre, where `geochange sample` puts points: {_places(moved)}. "
            "Check that x and y were not rounded, and that this is the mask that was sampled."
        )
    return notes


def _doubts_about_intervals(names: Sequence[str], counts: NDArray[np.int64], pixels: list[int]) -> list[str]:
    notes = []
    for value, (name, size) in enumerate(zip(names, counts.sum(axis=1), strict=True)):
        if size >= pixels[value]:
            continue
        if size < LEAST_PER_CLASS:
            notes.append(f"Only {size} points are on ground mapped as {name}; the intervals need {LEAST_PER_CLASS}.")
        if counts[value, value] == size:
            notes.append(
                f"None of the {size} points mapped as {name} is wrong, so that class adds nothing to the intervals. "
                f"Up to {percent(1 - 0.05 ** (1 / size))} of it could still be wrong (95% bound)."
            )
    return notes


def _places(points: list[Point], most: int = 10) -> str:
    more = f" and {len(points) - most:,} more" if len(points) > most else ""
    return ", ".join(point.place for point in points[:most]) + more
