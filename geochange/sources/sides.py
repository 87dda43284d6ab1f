"""The scenes of `before` and `after`, opened, dated, and with the same bands in the same order."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geochange.config.schema import Job
from geochange.core.composite import Reduction
from geochange.errors import InputError
from geochange.sources.acquisitions import orbit_in_name, time_in_name
from geochange.sources.band_names import band_in_file_name, canonical, find_band
from geochange.sources.gdal import is_remote
from geochange.sources.listing import Entry, refuse_too_many
from geochange.sources.pairing import plan_dates
from geochange.sources.products.offsets import with_true_offset
from geochange.sources.remote import concurrently
from geochange.sources.scene import Scene, plan_scene


@dataclass(frozen=True)
class Side:
    """`scenes` are in order of time. `like` is the one whose bands were paired with the other side's."""

    role: str
    scenes: tuple[Scene, ...]
    like: Scene
    how: Reduction
    notes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        count = len(self.scenes)
        if self.role not in ("before", "after", "image"):
            return f"the {count} scenes of {self.role}"
        return f"the composite of {count} scenes for {self.role}" if count > 1 else self.scenes[0].label


def plan_sides(job: Job, listed: Mapping[str, Sequence[Entry]]) -> dict[str, Side]:
    """The first scenes are paired as two single dates are, and the others follow the first of their side."""
    listed = {role: _in_range(role, entries) for role, entries in listed.items()}
    if (count := len(listed.get("image", ()))) > 1:
        raise InputError(f"image stands for {count} scenes, and a difference image is one. Join them in a VRT.")
    notes: dict[str, tuple[str, ...]] = {}
    if job.sar and any(len(entries) > 1 or entries[0].sar for entries in listed.values()):
        listed, notes = _of_one_orbit(listed)
    firsts = {role: entries[0] for role, entries in listed.items()}
    sides = {}
    for role, like in _paired(job, firsts).items():
        source, others = getattr(job, role), listed[role][1:]
        follow = partial(_following, like, firsts[role])
        found = concurrently(follow, others) if any(is_remote(e.name) for e in others) else map(follow, others)
        scenes = sorted([_dated(like, firsts[role]), *found], key=lambda s: (s.time or dt.datetime.max, s.label))
        how = source.composite or job.composite or ("mean" if job.sar else "median")
        for bare in (scene for scene in scenes if others and how in ("first", "last") and not scene.time):
            raise undated(bare.label, f"composite: {how}")
        sides[role] = Side(role, tuple(scenes), like, how, notes.get(role, ()))
    return sides


def _paired(job: Job, firsts: Mapping[str, Entry]) -> dict[str, Scene]:
    if first := firsts.get("scenes"):  # a series is compared with itself
        return {"scenes": _paired(job, {"before": first, "after": first})["before"]}
    pair = job.model_copy(update={role: entry.source for role, entry in firsts.items()})
    return plan_dates(pair, {role: entry.array for role, entry in firsts.items() if entry.array})


def undated(label: str, what: str) -> InputError:
    return InputError(f"{label} has no date, which {what} needs. Put one in its name, as 2024-08-10, or give date.")


def _in_range(role: str, entries: Sequence[Entry]) -> list[Entry]:
    kept = []
    for entry in entries:
        time = entry.within and (entry.time or _dated(plan_scene(entry.source, entry.array, None), entry).time)
        if entry.within and not time:
            raise undated(entry.name, "a range of days")
        if not entry.within or entry.within.holds(time):
            kept.append(entry)
    if not kept:
        raise InputError(f"None of the {len(entries)} scenes for {role} lies in {entries[0].within}. Widen its date.")
    refuse_too_many(kept, role)
    return kept


def _of_one_orbit(
    listed: Mapping[str, Sequence[Entry]],
) -> tuple[Mapping[str, Sequence[Entry]], dict[str, tuple[str, ...]]]:
    """Another orbit sees the ground from another angle, which changes the backscatter as much as an event does."""
    orbits = {role: [e.orbit or orbit_in_name(e.name) for e in entries] for role, entries in listed.items()}
    counts = [Counter(found) for found in orbits.values()]
    if any(None in count for count in counts):
        return listed, {}
    shared = sorted(orbit for orbit in counts[0] if orbit and all(orbit in count for count in counts))
    if not shared:
        found = "; ".join(f"{role} has {', '.join(map(str, dict.fromkeys(of)))}" for role, of in orbits.items())
        raise InputError(f"The radar scenes share no relative orbit: {found}. Choose dates that one orbit covers.")
    everything = [pair for role, of in orbits.items() for pair in zip(of, listed[role], strict=True)]

    def merit(orbit: int) -> tuple[float, int]:
        return min(entry.coverage for its, entry in everything if its == orbit), min(count[orbit] for count in counts)

    best = max(shared, key=merit)
    kept = {role: [e for e, its in zip(listed[role], of, strict=True) if its == best] for role, of in orbits.items()}
    return kept, {
        role: (f"{role.capitalize()}: only relative orbit {best} is used, which leaves out {left} of its scenes.",)
        for role in listed
        if (left := len(listed[role]) - len(kept[role]))
    }


def _dated(scene: Scene, entry: Entry) -> Scene:
    """TIFF's own date comes last, since most software writes the day of the export there."""
    raster = scene.rasters[0]
    time = entry.time or scene.time or raster.time or time_in_name(entry.name) or raster.file_time
    return replace(scene, time=time, label=entry.label or scene.label)


def _following(like: Scene, first: Entry, entry: Entry) -> Scene:
    names = [name for name in like.common_names if name]
    wanted = names if "nir" in names else ["nir" if name == "nir08" else name for name in names]
    # Which near infrared a product gives depends on the bands beside it, so all are asked alike.
    scene = _dated(plan_scene(entry.source, entry.array, like.needed if like.level else wanted or None), entry)
    scene = with_true_offset(scene.with_bands(_positions(scene, like, wanted)), like)
    _refuse_unlike(scene, like, first.name)
    return scene


def _positions(scene: Scene, like: Scene, wanted: Sequence[str]) -> list[int]:
    """By name, or by their numbers in the file where either has no names."""
    if len(set(wanted)) == len(like.bands) and all(scene.names):
        known = [str(name) for name in scene.common_names]
        sensors = {scene.sensor, like.sensor}
        # One of them may not give its sensor away, and so not know that its B4 is red.
        by_code = None in sensors and {canonical(str(n)) for n in like.names} <= {
            canonical(str(n)) for n in scene.names
        }
        if by_code:
            return [find_band(str(name), scene.names) for name in like.names]
        if len(like.bands) > 1 or len(scene.bands) > 1 or wanted[0] in known or _is_band_name(known[0]):
            return [find_band(name, known, scene.label) for name in wanted]
        return [0]  # exports often name their only band after its date
    indexes = [band.index for band in scene.bands]
    if len(scene.bands) == len(like.bands) and (len(scene.rasters) > 1 or {*indexes} != {b.index for b in like.bands}):
        return list(range(len(indexes)))
    if len(scene.rasters[0].bands) == len(like.rasters[0].bands) or len(scene.bands) == len(like.bands):
        return [indexes.index(band.index) for band in like.bands if band.index in indexes]
    return []


def _is_band_name(name: str) -> bool:
    return name.isalpha() or band_in_file_name(name) == name


def _refuse_unlike(scene: Scene, like: Scene, first: str) -> None:
    both = f"{scene.label} and {first} are scenes of one side, but"
    if len(scene.bands) != len(like.bands):
        raise InputError(f"{both} have different bands. Choose the same ones in each, or narrow the pattern.")
    if scene.level and like.level and scene.level != like.level:
        raise InputError(f"{both} are Level {scene.level} and Level {like.level}. Use one processing level.")
    if len(scene.rasters[0].bands) == 1 and not scene.bands[0].name:
        codes = [canonical(band_in_file_name(name) or "") for name in (scene.label, first)]
        if all(codes) and codes[0] != codes[1]:
            raise InputError(
                f"{both} are named as the bands {codes[0]} and {codes[1]}.\n"
                "Give a pattern for each band, as in bands: {red: '*_B04.tif', nir: '*_B08.tif'}."
            )
    kinds = [(np.dtype(s.bands[0].dtype), s.bands[0].scale) for s in (scene, like)]
    raw = [dtype.kind in "iu" and scale == 1 for dtype, scale in kinds]
    is_scaled = any(scale != 1 for _, scale in kinds)
    if (any(raw) and is_scaled) or (all(raw) and len({dtype.itemsize == 1 for dtype, _ in kinds}) > 1):
        units = " and ".join(f"{dtype} with a scale of {scale:g}" for dtype, scale in kinds)
        raise InputError(f"{both} are not in one unit: {units}. Give each its scale and offset.")
