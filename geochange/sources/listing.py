"""From a side's keys to one entry for each of its scenes: lists, patterns, folders of products and time axes."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from geochange.config.inputs import MAX_SCENES, Mask, Source
from geochange.config.periods import PERIOD, Period
from geochange.config.secrets import redact
from geochange.core.recipe import SarUnit
from geochange.errors import InputError
from geochange.sources.acquisitions import time_in_name
from geochange.sources.patterns import expanded, is_pattern
from geochange.sources.raster import Raster
from geochange.sources.time_axis import time_steps

_STEM = "{stem}"

LookUp = Callable[[Source], "list[Entry] | None"]  # the scenes of a source, if it stands for items of a catalog


@dataclass(frozen=True)
class Entry:
    """One scene, not yet opened. `array` stands in for its path. `within` is a range of days that it must lie in."""

    source: Source
    array: Raster | None = None
    time: dt.datetime | None = None
    orbit: int | None = None
    label: str | None = None
    within: Period | None = None
    coverage: float = 1.0  # the share of the area that the side's scenes of its orbit cover
    sar: SarUnit | None = None  # its unit, if a catalog gives that away

    @property
    def name(self) -> str:
        files = self.source.bands.values() if isinstance(self.source.bands, dict) else ()
        return self.label or redact(self.source.path or str(next(iter(files), "")))


def list_scenes(source: Source, look_up: LookUp) -> list[Entry]:
    """The same entries in the same order, however they were listed. Only the headers of time axes are read."""
    entries = {
        repr(entry.source.model_dump(include=set(Source.model_fields))): entry for entry in _entries(source, look_up)
    }.values()
    masks = {e.source.mask.path for e in entries if isinstance(e.source.mask, Mask) and not e.source.mask.band}
    scenes = [entry for entry in entries if not entry.source.path or entry.source.path not in masks] or [*entries]
    return sorted(scenes, key=lambda entry: (entry.time or time_in_name(entry.name) or dt.datetime.max, entry.name))


def refuse_too_many(entries: Sequence[Any], side: str) -> None:
    if len(entries) > MAX_SCENES:
        raise InputError(f"{side} has {len(entries):,} scenes, over the limit of {MAX_SCENES:,}. Choose fewer.")


def dated(entry: Entry) -> Entry:
    """`date` dates a scene. As a range, or beside a time axis, it chooses scenes instead."""
    if not entry.source.date:
        return entry
    period = Period.read(entry.source.date)
    if entry.time or period.first != period.last:
        return replace(entry, within=period)
    return replace(entry, time=dt.datetime.combine(period.first, dt.time()))


def _entries(source: Source, look_up: LookUp) -> Iterator[Entry]:
    if source.scenes:
        shared = source.model_copy(update={"scenes": None})
        for listed in source.scenes:
            own = {key: value for key, value in listed if value is not None}
            yield from _entries(shared.model_copy(update=own), look_up)
        return
    for single in _with_one_path(source) if source.path else _with_one_file_a_band(source):
        if items := look_up(single):
            yield from items
        elif steps := time_steps(single):
            yield from (dated(Entry(step, time=time, label=label)) for step, time, label in steps)
        else:
            yield dated(Entry(single))


def _with_one_path(source: Source) -> list[Source]:
    paths = [source.path] if PERIOD.fullmatch(str(source.path)) else expanded(str(source.path))
    refuse_too_many(paths, redact(str(source.path)))
    return [_with_own_mask(source.model_copy(update={"path": path}), path) for path in map(str, paths)]


def _with_one_file_a_band(source: Source) -> list[Source]:
    """With a pattern for each band, the files of a scene are those at the same place in each one's order."""
    patterns = {name: str(file) for name, file in source.bands.items()} if isinstance(source.bands, dict) else {}
    if not any(map(is_pattern, patterns.values())):
        return [_with_own_mask(source, next(iter(patterns.values()), ""))]
    files = [expanded(pattern) for pattern in patterns.values()]
    if len({tuple(map(time_in_name, found)) for found in files}) > 1:
        counts = ", ".join(f"{len(found)} for {name}" for name, found in zip(patterns, files, strict=True))
        raise InputError(f"The patterns in bands match files of different scenes: {counts}. Each scene needs them all.")
    scenes = [dict(zip(patterns, scene, strict=True)) for scene in zip(*files, strict=True)]
    return [_with_own_mask(source.model_copy(update={"bands": bands}), next(iter(bands.values()))) for bands in scenes]


def _with_own_mask(source: Source, path: str) -> Source:
    if not (isinstance(source.mask, Mask) and source.mask.path and _STEM in source.mask.path):
        return source
    own = source.mask.path.replace(_STEM, PurePosixPath(redact(path)).stem)
    return source.model_copy(update={"mask": source.mask.model_copy(update={"path": own})})
