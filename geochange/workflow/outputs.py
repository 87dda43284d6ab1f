"""The second pass, and the drafting of every output that it feeds."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from dask.system import CPU_COUNT

from geochange.cube.pieces import Pieces
from geochange.engine.classifying import Finished
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.engine.tasks import Work
from geochange.outputs.class_tag import class_tag
from geochange.outputs.layers import LAYERS, layer_of
from geochange.outputs.polygons import PolygonWriter
from geochange.outputs.staging import Staging
from geochange.outputs.tiff import Packer, Tile
from geochange.results import Summary, Timeline
from geochange.workflow import provenance
from geochange.workflow.areas import write_areas, zone_areas
from geochange.workflow.fit import Fitted
from geochange.workflow.summary import Tally, summarise
from geochange.workflow.targets import PICTURES, bands_of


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
    verdicts = fitted.find_regions(runner) if plan.job.min_area_m2 or "polygons" in targets else {}
    tally = Tally.with_thumbnails(plan.frame) if has_pictures else Tally()
    has_timeline = bool(plan.job.scenes and "report" in targets)
    extras = {"thumbnail": has_pictures, "census": plan.counts_classes, "date": has_timeline}
    tasks = fitted.tasks([*targets, *(name for name, is_wanted in extras.items() if is_wanted)], verdicts)
    if not (plan.may_grow or has_timeline):  # the drafts can then take the room of the kept tiles
        fitted.measured.decoder.release(at_once=False)
    classes = fitted.measured.labeller.classes
    layers = {key: layer_of(key, classes) for key in targets if key in LAYERS}

    with ExitStack() as stack:
        rasters = {
            key: stack.enter_context(layers[key].writer(staging.draft(path), plan.grid, bands_of(plan, key), path))
            for key, path in targets.items()
            if key in layers
        }
        polygons = None
        if path := targets.get("polygons"):
            names = {one.value: one.name for one in classes}
            polygons = stack.enter_context(
                PolygonWriter(staging.draft(path), plan.grid, verdicts, names, shown_as=path)
            )

        def store(packed: tuple[Finished, dict[str, list[Tile]]]) -> None:
            block, tiles = packed
            tally.add(block)
            for key, raster in rasters.items():
                raster.write(tiles[key])
            if polygons and block.outlines:
                polygons.add(block.outlines)

        packers = {key: raster.packer for key, raster in rasters.items()}
        packing = [replace(task, work=partial(_packed, packers, task.work)) for task in tasks.values()]
        runner.run("classify", packing, store, bulky=True)
        summary = summarise(fitted, tally)
        tags = provenance.tags(plan.job, summary, fingerprint)
        if teaching := fitted.measured.teaching:
            tags |= teaching.used.ground(plan.frame).tags()
        for done, (key, raster) in enumerate(rasters.items()):
            observer.advanced("write", done, len(targets))
            raster.finish(tags | (class_tag(classes) if key == "classes" else {}), min(runner.threads, CPU_COUNT))
        observer.advanced("write", len(rasters), len(targets))
        if polygons:
            polygons.finish()

    for key in rasters:
        for path, text in legend.sidecars(targets[key]).items() if (legend := layers[key].legend) else ():
            staging.sidecar(targets[key], path, text)
    table = zone_areas(plan, classes, tally.census)
    if path := targets.get("areas"):
        write_areas(staging.draft(path), table)
    if path := targets.get("summary"):
        staging.draft(path).write_text(json.dumps(summary.as_dict(), indent=2) + "\n")
    if has_pictures:
        from geochange.workflow.pictures import draw

        timeline = None
        if has_timeline:
            from geochange.workflow.monitoring import pixel_histories

            days = sorted({scene["date"] for scene in summary.scenes["after"]})
            timeline = Timeline(days, tally.by_date, pixel_histories(fitted.measured, tally.thumbnails, runner))
        draw(
            fitted,
            summary,
            table,
            tally.thumbnails,
            {key: staging.draft(targets[key]) for key in targets.keys() & PICTURES},
            timeline,
        )
    return summary


def _packed(packers: Mapping[str, Packer], finish: Work, *needs: Pieces) -> Pieces:
    """A finished block with its layers as compressed tiles, which leaves the client little to do."""
    block: Finished = finish(*needs).facts
    tiles = {key: packer.tiles(block.window, block.layers[key]) for key, packer in packers.items()}
    return Pieces(facts=(replace(block, layers={}), tiles))
