"""The second pass, and the drafting of every output that it feeds."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import NODATA
from geochange.core.regions import BlockRegions, BlockVerdict, join_regions
from geochange.core.validity import Cause
from geochange.engine.finishing import Finished, Finisher
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.engine.thumbnail import Thumbnail
from geochange.grid import Window
from geochange.io.writing.cog import CogWriter
from geochange.io.writing.polygons import PolygonWriter
from geochange.io.writing.staging import Staging
from geochange.io.writing.styles import COLOURS, mask_sidecars
from geochange.results import Summary
from geochange.version import VERSION
from geochange.workflow import provenance, wording
from geochange.workflow.fit import Fitted, nothing_valid
from geochange.workflow.plan import Plan
from geochange.workflow.targets import PICTURES, RASTERS, bands_of


@dataclass
class Tally:
    """The running totals of the second pass."""

    changed: int = 0
    changed_area: float = 0.0
    nodata_by_cause: Counter[str] = field(default_factory=Counter)
    thumbnails: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def with_thumbnails(cls, frame: Window) -> Tally:
        blank = Thumbnail(frame).blank
        return cls(thumbnails={"mask": blank(NODATA, np.uint8), "difference": blank(np.nan, np.float32)})

    def add(self, block: Finished) -> None:
        self.changed += block.changed
        self.changed_area += block.changed_area
        self.nodata_by_cause += block.nodata_by_cause
        for name, (place, values) in block.glimpses.items():
            self.thumbnails[name][place.slices] = values


def find_regions(fitted: Fitted, runner: Runner) -> dict[Window, BlockVerdict]:
    """Which regions are whole and large enough. They have no halo, so they take a pass of their own."""
    plan, blocks = fitted.plan, list[BlockRegions]()
    finisher = Finisher(fitted.classifier, plan.areas)
    runner.run(finisher.over_blocks("regions", finisher.label, plan.arrays, {}), blocks.append)
    return join_regions(blocks, plan.job.min_area_m2 or 0.0)


def draft_outputs(
    fitted: Fitted,
    targets: Mapping[str, Path],
    staging: Staging,
    runner: Runner,
    observer: Observer,
    fingerprint: str | None,
) -> Summary:
    """Write and verify a draft of each of `targets`, by their keys in `output`."""
    plan, has_pictures = fitted.plan, bool(targets.keys() & PICTURES)
    verdicts = find_regions(fitted, runner) if plan.job.min_area_m2 or "polygons" in targets else {}
    tally = Tally.with_thumbnails(plan.frame) if has_pictures else Tally()
    finisher = Finisher(fitted.classifier, plan.areas, frozenset([*targets, *["thumbnail"] * has_pictures]))

    with ExitStack() as stack:
        rasters = {
            key: stack.enter_context(_raster_writer(plan, key, staging.draft(path), path))
            for key, path in targets.items()
            if key in RASTERS
        }
        polygons = None
        if path := targets.get("polygons"):
            polygons = stack.enter_context(PolygonWriter(staging.draft(path), plan.grid, verdicts, shown_as=path))

        def store(block: Finished) -> None:
            tally.add(block)
            for key, layer in block.layers.items():
                rasters[key].write(block.window, layer)
            if polygons and block.outlines:
                polygons.add(block.outlines)

        runner.run(finisher.over_blocks("classify", finisher.finish, plan.arrays, verdicts), store)
        summary = summarise(fitted, tally)
        tags = provenance.tags(plan.job, summary, fingerprint)
        for done, raster in enumerate(rasters.values()):
            observer.advanced("write", done, len(targets))
            raster.finish(tags, runner.threads if runner.is_local else 2)
        observer.advanced("write", len(rasters), len(targets))
        if polygons:
            polygons.finish()

    if mask := targets.get("mask"):
        sidecars = mask_sidecars()
        staging.sidecar(mask, mask.with_name(f"{mask.name}.aux.xml"), sidecars[".aux.xml"])
        staging.sidecar(mask, mask.with_suffix(".qml"), sidecars[".qml"])
    if path := targets.get("summary"):
        staging.draft(path).write_text(json.dumps(summary.as_dict(), indent=2) + "\n")
    if has_pictures:
        from geochange.workflow.pictures import draw

        draw(fitted, summary, tally.thumbnails, {key: staging.draft(targets[key]) for key in targets.keys() & PICTURES})
    return summary


def _raster_writer(plan: Plan, key: str, draft: Path, target: Path) -> CogWriter:
    bands = bands_of(plan, key)
    if key == "mask":
        return CogWriter(draft, plan.grid, dtype="uint8", bands=bands, nodata=NODATA, colours=COLOURS, shown_as=target)
    return CogWriter(draft, plan.grid, dtype="float32", bands=bands, nodata=np.nan, shown_as=target)


def summarise(fitted: Fitted, tally: Tally) -> Summary:
    plan, measured, decision, mixture = fitted.plan, fitted.measured, fitted.decision, fitted.decision.mixture
    causes = {key: tally.nodata_by_cause[key] for key in (*(cause.name.lower() for cause in Cause), "outside_aoi")}
    nodata = sum(causes.values())
    if nodata == plan.frame.size:
        raise nothing_valid(plan)
    radiometry = measured.image.difference.describe()
    notes = measured.notes + radiometry.pop("notes")
    if fitted.histogram is not measured.histogram:
        notes.append("The mixture and the threshold were fitted to the whole batch.")
    if not mixture.converged:
        notes.append(f"The fit did not converge in {len(mixture.trace) - 1} iterations. Raise em.max_iter.")
    return Summary(
        status="done",
        name=plan.job.name,
        verdict=decision.verdict,
        reason=decision.reason + ("" if tally.changed else _why_none_is_mapped(fitted)),
        threshold=decision.threshold,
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
        outputs={key: str(path) for key, path in plan.job.output.paths().items()},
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
