"""The totals of the second pass, and the summary that is made of them."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import NODATA
from geochange.core.validity import Cause
from geochange.engine.census import Census
from geochange.engine.classifying import OUTSIDE_IMAGES, Finished
from geochange.engine.thumbnail import Thumbnail
from geochange.grid import Window
from geochange.results import Summary
from geochange.version import VERSION
from geochange.workflow import wording
from geochange.workflow.areas import class_totals
from geochange.workflow.fit import Fitted, nothing_valid
from geochange.workflow.sides import scene_facts

_WORTH_A_NOTE = 0.001  # the share of the map


@dataclass
class Tally:
    """The running totals of the second pass."""

    changed: int = 0
    changed_area: float = 0.0
    nodata_by_cause: Counter[str] = field(default_factory=Counter)
    thumbnails: dict[str, NDArray[Any]] = field(default_factory=dict)
    census: Census = field(default_factory=Census)
    by_date: dict[int, float] = field(default_factory=dict)

    @classmethod
    def with_thumbnails(cls, frame: Window) -> Tally:
        blank = Thumbnail(frame).blank
        maps = {name: blank(NODATA, np.uint8) for name in ("mask", "classes")}
        return cls(thumbnails=maps | {"difference": blank(np.nan, np.float32), "outside": blank(False, bool)})

    def add(self, block: Finished) -> None:
        self.changed += block.changed
        self.changed_area += block.changed_area
        self.nodata_by_cause += block.nodata_by_cause
        for date, size in block.by_date.items():
            self.by_date[date] = self.by_date.get(date, 0) + size
        if block.census:
            self.census.add(block.census)
        for name, (place, values) in block.glimpses.items():
            self.thumbnails[name][place.slices] = values


def summarise(fitted: Fitted, tally: Tally) -> Summary:
    plan, measured, decision, mixture = fitted.plan, fitted.measured, fitted.decision, fitted.decision.mixture
    causes = {key: tally.nodata_by_cause[key] for key in (*(cause.name.lower() for cause in Cause), "outside_aoi")}
    nodata = sum(causes.values())
    if nodata == plan.frame.size:
        raise nothing_valid(plan)
    radiometry = measured.difference.describe()
    notes = measured.notes + radiometry.pop("notes")
    if fitted.histogram is not measured.histogram:
        notes.append("The mixture and the threshold were fitted to the whole batch.")
    if decision.verdict == "no_change" and plan.job.difference.direction != "both":
        notes.append(wording.direction_note(plan.job.difference.direction))
    if plan.job.image:
        notes += wording.low_tail_notes(measured.histogram)
    if causes["cloud"] > _WORTH_A_NOTE * plan.frame.size and not any(d.has_cloud_layer for d in plan.dates.values()):
        notes.append(
            "Cloud, its shadow or snow was recognised by its colours, and is unseen (find_clouds: false keeps it)."
        )
    if not (mixture.converged or plan.recipe.given_threshold is not None):
        notes.append(f"The fit did not converge in {len(mixture.trace) - 1} iterations. Raise em.max_iter.")
    return Summary(
        status="done",
        name=plan.job.name,
        verdict=decision.verdict,
        reason=decision.reason + ("" if tally.changed else _why_none_is_mapped(fitted)),
        threshold=decision.threshold,
        given_delta=plan.recipe.delta,
        overruled=decision.overruled,
        mixture={"unchanged": asdict(mixture.unchanged), "changed": asdict(mixture.changed)},
        separation=decision.separation,
        converged=mixture.converged,
        iterations=len(mixture.trace) - 1,
        pixels={"unchanged": plan.frame.size - tally.changed - nodata, "changed": tally.changed, "nodata": nodata},
        nodata_by_cause=causes,
        changed_area_m2=tally.changed_area if plan.areas else None,
        method=wording.method_in_words(plan.job),
        bands=plan.band_names,
        radiometry=radiometry,
        shift=asdict(measured.shift) if measured.shift else None,
        grid=wording.grid_facts(plan.grid),
        inputs={role: date.label for role, date in plan.dates.items()},
        notes=notes,
        version=VERSION,
        scenes=scene_facts(plan.sides),
        outputs={key: str(path) for key, path in plan.job.output.paths().items()},
        classes=class_totals(plan, measured.labeller.classes, tally.census) if tally.census.pixels else [],
        examples=measured.teaching.facts if measured.teaching else None,
        outside_images=tally.nodata_by_cause[OUTSIDE_IMAGES] if plan.has_clipped_edges else 0,
    )


def _why_none_is_mapped(fitted: Fitted) -> str:
    """The verdict is the fit's, which sees more ground than is mapped, and regions of any size."""
    if fitted.decision.verdict == "no_change":
        return ""
    plan = fitted.plan
    what = (
        f"No changed region of {plan.job.min_area_m2:,.12g} m² or more" if plan.job.min_area_m2 else "No changed pixel"
    )
    where = "the area of interest" if plan.outline else "this pair"
    return f" {what} lies in {where}."
