"""The second pass, and the drafting of every output that it feeds."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from geochange.core.pixels import NODATA
from geochange.core.regions import BlockRegions, BlockVerdict, join_regions
from geochange.engine.finishing import Finished, Finisher
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.grid import Window
from geochange.outputs.cog import CogWriter
from geochange.outputs.polygons import PolygonWriter
from geochange.outputs.staging import Staging
from geochange.outputs.styles import COLOURS, mask_sidecars
from geochange.results import Summary
from geochange.workflow import provenance
from geochange.workflow.fit import Fitted
from geochange.workflow.plan import Plan
from geochange.workflow.summary import Tally, summarise
from geochange.workflow.targets import PICTURES, RASTERS, bands_of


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
    wanted = frozenset([*targets, "thumbnail"] if has_pictures else targets)
    finisher = Finisher(fitted.classifier, plan.areas, wanted)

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
