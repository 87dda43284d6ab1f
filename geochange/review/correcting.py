"""The mode in which examples and a threshold correct the map, and are saved into its job."""

from __future__ import annotations

import gc
import math
from functools import partial, reduce
from typing import Annotated, Any

import numpy as np
import shapely
import shapely.geometry
from pydantic import Field, FiniteFloat

from geochange.assess.examples import MOST_EXAMPLES
from geochange.config.load import load_pipeline
from geochange.core.pixels import NODATA, Bytes
from geochange.cube.grids.aoi import files_of
from geochange.cube.grids.features import polygons_in
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.errors import GeochangeError, PipelineError
from geochange.grid import Window
from geochange.review.background import Background
from geochange.review.draft import Draft
from geochange.review.histogram_chart import chart_of
from geochange.review.journal import Choices, Edit, Journal
from geochange.review.marks import Mark, marks_in
from geochange.review.painting import mask_picture
from geochange.review.probe import finite
from geochange.review.saving import save
from geochange.review.session import Count, Session
from geochange.review.subject import Subject, tags_of
from geochange.sources.signatures import signatures_of
from geochange.workflow.pipeline import run_pipeline

Corners = Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1, max_length=1000)]
Threshold = Annotated[float, Field(ge=-1e30, le=1e30)]

_MOST_SUGGESTED = 50
_MOST_DRAWN = 40_000_000  # pixels of a magnified mask
# The stretch of the progress bar that each pass of a run takes.
_STAGES = {"difference": (0.05, 0.75), "regions": (0.75, 0.8), "classify": (0.8, 0.95), "write": (0.95, 1)}


class Correcting(Session):
    """`_saved` is what the job says, `_wanted` that with the journal's edits, and `_shown` what `_draft` is of."""

    def __init__(self, subject: Subject, runner: Runner, overwrite: bool) -> None:
        super().__init__(subject, runner)
        self._journal, self._overwrite = Journal.beside(subject.given), overwrite
        self._source: object = None
        self._read()
        self._shown: Choices | None = None
        self._draft: Draft | None = None
        self._chart: dict[str, Any] | None = None
        self._version, self._is_running = 0, False
        self._outcome: dict[str, Any] | None = None
        self.questions += [self.mask, self.suggestions]
        self.commands += [self.add, self.remove, self.threshold, self.undo, self.save]

    @property
    def _fixed_rule(self) -> str | None:
        """The key, if any, that leaves examples nothing to correct."""
        job = self.subject.job
        return "decision.delta" if job.decision.delta else "preset" if job.preset else None

    def scene(self) -> dict[str, Any]:
        return super().scene() | {"mode": "correct", "fixedRule": self._fixed_rule}

    def state(self) -> dict[str, Any]:
        with self._lock:
            draft, wanted, is_current = self._draft, self._wanted, self._shown == self._wanted
            skipped = draft.skipped if draft and is_current else {}
            return super().state() | {
                "marks": [self._drawn(mark) | {"skipped": skipped.get(at)} for at, mark in enumerate(wanted.marks)],
                "edits": len(self._edits),
                "overruled": wanted.threshold is not None,
                "learning": not is_current,
                "running": self._is_running,
                "outcome": self._outcome,
                "refusal": self.learner.refusal if is_current and not draft else "",
                "map": draft
                and {
                    "version": self._version,
                    "counted": draft.counted,
                    "threshold": draft.stages.decision.threshold,
                    "area": draft.area if draft.exact else None,
                    "seenArea": draft.seen_area,
                    "chart": self._chart,
                },
            }

    def mask(
        self, top: Count, left: Count, bottom: Count, right: Count, step: Count, scale: Count = 1,
        threshold: Threshold | None = None,
    ) -> Bytes:  # fmt: skip
        view, draft = self.ground.view(Window(top, left, bottom, right), step), self._draft
        with self.background.held_back():
            mask = draft.mask(view, threshold) if draft else view.blank(0, np.uint8)
            return mask_picture(mask, max(min(scale, math.isqrt(_MOST_DRAWN // mask.size)), 1))

    def pixel(self, row: Count, col: Count) -> dict[str, Any]:
        found, draft = super().pixel(row, col), self._draft
        if draft:
            view = self.ground.view(Window(row, col, row + 1, col + 1), 1)
            label = int(draft.mask(view).item())
            found |= {"difference": finite(draft.value_at(view.frame)), "changed": None if label == NODATA else label}
        return found

    def suggestions(self) -> list[tuple[int, int]]:
        with self.background.held_back():
            return self.learner.suggestions(self._draft.difference if self._draft else None)[:_MOST_SUGGESTED]

    def add(self, corners: Corners, changed: bool) -> dict[str, Any]:
        """A point, or the corners of a polygon, as column and row."""
        grid = self.ground.plan.grid
        if self._fixed_rule:
            raise PipelineError("A preset or decision.delta is a fixed rule, which examples cannot correct.")
        if len(self._wanted.marks) >= MOST_EXAMPLES:
            raise PipelineError(f"The limit is {MOST_EXAMPLES:,} examples. Erase some.")
        shape = shapely.Point(corners[0])
        if len(corners) > 1:
            shape = shapely.union_all(
                polygons_in(np.array([shapely.Polygon(corners * 2 if len(corners) < 3 else corners)]))[0]
            )
        if not shape.intersects(shapely.box(0, 0, grid.width, grid.height)):
            raise PipelineError("That is off the map." if shape else "That polygon has no area.")
        return self._edited(Edit(action="add", mark=Mark.at(shape, changed, grid)))

    def remove(self, text: str) -> dict[str, Any]:
        return self._edited(*(Edit(action="remove", mark=mark) for mark in self._wanted.marks if mark.text == text))

    def threshold(self, threshold: Threshold | None) -> dict[str, Any]:
        if self.subject.job.decision.delta or (threshold is not None and threshold < self.subject.job.lowest_threshold):
            raise PipelineError("That threshold lies under the noise, or decision.delta replaces it.")
        return self._edited(Edit(action="threshold", threshold=threshold))

    def undo(self) -> dict[str, Any]:
        return self._edited(undone=1)

    def save(self) -> dict[str, Any]:
        """Write the examples and the pipeline, and begin the run."""
        with self._lock:
            self._refuse_while_running()
            self._read()
            self.subject = save(self.subject, self._saved, self._wanted, self.ground.cube.grid)
            self._journal.write([])
            self._read()
            self._is_running, self._outcome = True, None
            self.background.wake()
            return self.state()

    def _drawn(self, mark: Mark) -> dict[str, Any]:
        return mark._asdict() | {"shape": shapely.geometry.mapping(mark.in_pixels(self.ground.plan.grid))}

    def _read(self) -> None:
        """The examples file is read again only if it has changed, as when it is edited in a GIS."""
        job = self.subject.job
        source = job.examples and signatures_of(files_of(job.examples)), job.decision.threshold
        if source != self._source:
            marks = marks_in(job.examples, self.ground.cube.grid) if job.examples else []
            self._source, self._saved = source, Choices(tuple(marks), job.decision.threshold)
        self._edits = self._journal.read()
        self._wanted = reduce(Choices.after, self._edits, self._saved)

    def _edited(self, *edits: Edit, undone: int = 0) -> dict[str, Any]:
        with self._lock:
            self._refuse_while_running()
            earlier = self._journal.read()
            self._journal.write([*earlier[: len(earlier) - undone], *edits])
            self._read()
            self._outcome = None
            self.background.wake()
            return self.state()

    def _refuse_while_running(self) -> None:
        if self._is_running:
            raise PipelineError("The job is running. Wait until it has ended.")

    def _work(self) -> None:
        if self._is_running:
            self._run()
        if (wanted := self._wanted) != self._shown:
            draft = self.learner.draft(wanted, self._draft)
            if self._wanted == self._shown:  # it was undone meanwhile
                return
            self._show(draft, wanted)
        super()._work()
        if (draft := self._draft) and not draft.exact:
            gc.collect()  # an interrupted pass is a cycle, which holds its scratch file
            draft.settle(partial(self.background.proceed, "Counting the whole map"))
            self._show(draft, wanted)
        if self.learner.automatic and not self._fixed_rule:
            self.learner.described(self.learner.automatic)  # so that the first click need not wait for it

    def _show(self, draft: Draft | None, choices: Choices) -> None:
        chart = chart_of(draft, self.subject.job.lowest_threshold) if draft else None
        with self._lock:
            self._draft, self._shown, self._chart, self._version = draft, choices, chart, self._version + 1
        self.background.announce()

    def _run(self) -> None:
        subject, outcome = self.subject, {"pipeline": str(self.subject.pipeline), "failed": True}
        try:
            # A mask that geochange wrote vouches for the outputs beside it. Any other file needs --overwrite.
            overwrite = self._overwrite or (subject.mask.is_file() and "GEOCHANGE_VERSION" in tags_of(subject.mask))
            summary = run_pipeline(load_pipeline(subject.pipeline), _Progress(self.background), overwrite)
            assert not isinstance(summary, list)
            outcome |= {"failed": False, "statement": summary.statement, "outputs": list(summary.outputs.values())}
        except GeochangeError as error:
            outcome |= {"statement": str(error), "outputs": []}
        with self._lock:
            self._is_running, self._outcome, self.background.progress = False, outcome, None
        self.background.announce()


class _Progress(Observer):
    """The passes of a run, as one bar."""

    def __init__(self, background: Background) -> None:
        self._background, self._share = background, 0.0

    def advanced(self, stage: str, done: int, total: int) -> None:
        start, end = _STAGES.get(stage, (0, 0))
        self._share = max(self._share, start + (end - start) * done / max(total, 1))
        self._background.proceed("Running the job", self._share, gives_way=False)
