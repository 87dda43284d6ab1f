"""What is reviewed: the one job of a pipeline, or the job that a mask's tags describe."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from geochange.config.load import build_pipeline, load_pipeline, to_yaml
from geochange.config.locations import absolute_path
from geochange.config.schema import Job
from geochange.errors import InputError, PipelineError
from geochange.results import Summary
from geochange.sources.gdal import opened
from geochange.workflow.job import is_current

_RASTERS = ".tif", ".tiff"


@dataclass(frozen=True)
class Subject:
    """`given` is the file that was named. `pipeline` is where the job is saved, and for a mask may not exist yet."""

    given: Path
    job: Job
    pipeline: Path

    @property
    def mask(self) -> Path:
        assert self.job.output.mask
        return self.job.output.mask


def open_subject(name: str, *, any_layer: bool = False) -> Subject:
    """With `any_layer`, a class map stands in for the mask."""
    given = absolute_path(name, Path.cwd())
    if given.suffix.lower() not in _RASTERS:
        pipeline = load_pipeline(name)
        if pipeline.batch:
            raise PipelineError(f"{name} is a batch, and review takes one pair. Run it, then review one of its masks.")
        return Subject(given, pipeline.jobs[0], given)
    job = _job_of(given, any_layer)
    return Subject(given, job, next(path for path in numbered(given, ".yaml") if _is_free_for(job, path)))


def numbered(like: Path, ending: str) -> Iterator[Path]:
    """Names to try beside a file: job.yaml, job-2.yaml and so on."""
    return (like.with_name(like.stem + f"-{number}" * (number > 1) + ending) for number in itertools.count(1))


def tags_of(raster: Path) -> dict[str, str]:
    with opened(str(raster), {}) as dataset:
        return dict(dataset.tags())


def _job_of(mask: Path, any_layer: bool) -> Job:
    tags = tags_of(mask)
    try:
        settings, stored = (json.loads(tags[f"GEOCHANGE_{key}"]) for key in ("SETTINGS", "SUMMARY"))
        summary = Summary(**{key.name: stored[key.name] for key in fields(Summary) if key.name in stored})
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{mask} does not say how it was made. Give a pipeline, or a mask that geochange wrote."
        ) from None
    others = {key: Path(path) for key, path in summary.outputs.items() if key != "mask"}
    for key in (key for key, path in others.items() if path == mask and not any_layer):
        raise InputError(f"{mask} is the {key} of a job. Review its mask, {summary.outputs.get('mask')}.")
    # Tags can name any file, and saving replaces outputs. So only those that are still this job's are taken.
    fingerprint, outputs = tags.get("GEOCHANGE_FINGERPRINT"), {"mask": str(mask)}
    if summary.outputs.get("mask") == str(mask):
        outputs |= {key: str(path) for key, path in others.items() if is_current(key, path, mask, summary, fingerprint)}
    settings.pop("bands", None)  # each date holds its own by now
    if not outputs.keys() & {"areas", "report"}:
        settings.pop("zones", None)
    return build_pipeline(settings | {"output": outputs}).jobs[0]


def _is_free_for(job: Job, pipeline: Path) -> bool:
    with suppress(PipelineError):
        return not os.path.lexists(pipeline) or [*map(to_yaml, load_pipeline(pipeline).jobs)] == [to_yaml(job)]
    return False
