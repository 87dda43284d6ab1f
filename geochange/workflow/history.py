"""A monitor's scenes as two sides: the history before `since`, and the scenes that are watched."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from geochange.config.schema import Job
from geochange.core.monitoring.runs import RUN
from geochange.core.monitoring.seasons import YEAR
from geochange.core.monitoring.watch import LEAST_HISTORY
from geochange.errors import InputError
from geochange.sources.scene import Scene
from geochange.sources.sides import Side, undated

_SAME_SEASON = 75  # days of the year


def split_at_since(job: Job, series: Side) -> dict[str, Side]:
    for scene in (scene for scene in series.scenes if not scene.time):
        raise undated(scene.label, "monitor")
    dated = [(str(scene.time)[:10], scene) for scene in series.scenes]
    history = tuple(scene for day, scene in dated if day < str(job.since))
    watched = tuple(scene for day, scene in dated if str(job.since) <= day <= (job.until or day))
    refuse_short(job, history, watched)
    return {
        "before": replace(series, role="the history", scenes=history),
        "after": replace(series, role="the period watched", scenes=watched, notes=()),
    }


def refuse_short(job: Job, history: Sequence[Scene], watched: Sequence[Scene]) -> None:
    earlier, later = (sorted({s.time.date() for s in scenes if s.time}) for scenes in (history, watched))
    if len(earlier) < LEAST_HISTORY:
        raise InputError(
            f"The history is too short: monitor needs scenes of {LEAST_HISTORY} days before {job.since}, and has "
            f"{len(earlier)}.\nAdd earlier scenes, ideally a year or two, or give a later since. For a few, use detect."
        )
    if len(later) < RUN:
        period = f"from {job.since}" + (f" to {job.until}" if job.until else " on")
        raise InputError(
            f"A change must last for {RUN} scenes, and the days with a scene {period} number {len(later)}.\n"
            "Add later scenes, or widen since and until. For one or two, use detect."
        )
    unknown = [not job.sar and all(_seasons_apart(day, other) > _SAME_SEASON for other in earlier) for day in later]
    for start in (start for start in range(len(later) - RUN + 1) if all(unknown[start : start + RUN])):
        raise InputError(
            f"The history is too short to know the seasons: from {earlier[0]} to {earlier[-1]} it has no scene near "
            f"the time of year of {later[start]}.\nAdd earlier scenes of that season, or give an earlier until."
        )


def _seasons_apart(day: dt.date, other: dt.date) -> float:
    return abs(((day - other).days + YEAR / 2) % YEAR - YEAR / 2)
