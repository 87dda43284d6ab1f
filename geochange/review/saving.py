"""Writing the page's choices into the job: its examples file, and two keys of its pipeline."""

import os
from dataclasses import replace
from pathlib import Path

from geochange.config.load import MAX_PIPELINE_BYTES, load_pipeline, to_yaml
from geochange.config.schema import Job
from geochange.config.table import read_text
from geochange.errors import OutputError, PipelineError
from geochange.grid import Grid
from geochange.outputs.staging import Staging
from geochange.review.files import draft_text
from geochange.review.journal import Choices
from geochange.review.marks import ENDING, own_marks, write_marks
from geochange.review.pipeline_text import with_key
from geochange.review.subject import Subject, numbered


def save(subject: Subject, saved: Choices, wanted: Choices, grid: Grid) -> Subject:
    """`saved` is what the job says now. Both files are written, or neither."""
    pipeline, job = subject.pipeline, subject.job
    if pipeline.exists() and [*map(_method, load_pipeline(pipeline).jobs)] != [_method(job)]:
        raise OutputError(
            f"{pipeline} was edited after this review began, so it would not give the map on the screen.\n"
            "Start the review again. Your clicks are kept."
        )
    text = was = read_text(pipeline, MAX_PIPELINE_BYTES) if pipeline.exists() else ""
    text, examples = text or to_yaml(job), None
    if wanted.marks != saved.marks:
        examples = _examples_file(subject, grid) if wanted.marks else None
        if str(examples) != job.examples:
            text = with_key(text, ["examples"], examples.name if examples else None)
    if wanted.threshold != saved.threshold:
        text = with_key(text, ["decision", "threshold"], wanted.threshold)
    targets = [path.resolve() for path in (examples, pipeline if text != was else None) if path]
    with Staging(targets, inputs=(), overwrite=True) as staging:
        if examples:
            write_marks(staging.draft(targets[0]), wanted.marks, grid, examples)
        if text != was:
            draft_text(staging, targets[-1], text)
            _refuse_invalid(staging.draft(targets[-1]), pipeline)
        staging.commit()
    return replace(subject, job=load_pipeline(pipeline).jobs[0])


def _refuse_invalid(draft: Path, pipeline: Path) -> None:
    """Stored edits may be older than a key that contradicts them."""
    try:
        load_pipeline(draft)
    except PipelineError as error:
        raise PipelineError(f"Nothing was saved. {str(error).replace(str(draft), str(pipeline))}") from None


def _method(job: Job) -> str:
    return to_yaml(job.model_copy(update={"output": Job.model_fields["output"].get_default(call_default_factory=True)}))


def _examples_file(subject: Subject, grid: Grid) -> Path:
    """A file that review wrote for this pipeline, or else a new one. The user's own are never written."""
    for path in numbered(subject.pipeline, ENDING):
        if not os.path.lexists(path) or (str(path) == subject.job.examples and own_marks(str(path), grid) is not None):
            break
    return path
