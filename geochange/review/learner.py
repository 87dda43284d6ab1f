"""The fitted stages of the job under review. The automatic ones are learnt once, and each edit corrects them anew."""

from __future__ import annotations

import threading
from dataclasses import replace

import numpy as np

from geochange.core.detector import Difference, learn
from geochange.core.pixels import Pixels
from geochange.core.teaching.correction import Anchors, Correction
from geochange.core.teaching.suggestion import most_telling
from geochange.core.teaching.taught import Describer, Taught
from geochange.cube.reader import Cube
from geochange.engine.decoding import Decoder
from geochange.engine.runners import Runner
from geochange.engine.sampling import Sampler
from geochange.engine.screening import screen
from geochange.errors import InputError
from geochange.grid import Window
from geochange.review.draft import Draft
from geochange.review.ground import Ground
from geochange.review.journal import Choices
from geochange.review.marks import as_examples
from geochange.workflow.fit import aligned_sample, learn_stages
from geochange.workflow.plan import Plan
from geochange.workflow.teaching import Teacher

_CANDIDATES = 1200  # the most places that are weighed for a suggestion


class Learner:
    """Where a pair cannot show which ground moved, `automatic` is None and `refusal` says so. Examples settle it."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        decoder = Decoder(plan.arrays, dict(plan.decoded), dict(plan.composites))
        screen(decoder, runner)
        sampler = Sampler(runner, decoder)
        self.automatic: Difference | None = None
        self.refusal = ""
        try:
            self.sample, _, self.automatic, _ = learn_stages(plan, sampler, None)
        except InputError as error:
            if plan.job.scenes:
                raise
            self.sample, self.refusal = aligned_sample(plan, sampler)[0], str(error)
        self.ground = Ground(plan, self.sample.cube, decoder, runner.unwatched())
        self._lock, self._windows = threading.Lock(), dict[Window, Pixels | None]()
        self._described: tuple[Describer, Anchors] | None = None

    def draft(self, choices: Choices, earlier: Draft | None) -> Draft | None:
        """The map that a run with these choices gives, if there is one."""
        plan, difference, skipped = self.ground.plan, self.automatic, dict[int, str]()
        if choices.marks:
            examples = replace(as_examples(choices.marks, self.ground.cube.grid), label="this review")
            teacher = Teacher(examples, plan.recipe, self._read)
            describer, anchors = self.described(difference or teacher.automatic(self.sample))
            lesson, examples = teacher.lesson(describer, self.ground.cube)
            difference, skipped = Taught.by(describer, lesson.fit(anchors)), examples.skipped
        if difference is None:
            return None
        decision = plan.job.decision.model_copy(update={"threshold": choices.threshold})
        plan = replace(plan, job=plan.job.model_copy(update={"decision": decision}))
        return Draft(self.ground, plan, difference, self.sample, skipped, earlier)

    def described(self, automatic: Difference) -> tuple[Describer, Anchors]:
        with self._lock:
            if not self._described or self._described[0].automatic is not automatic:
                self._described = Describer.fitted(automatic, self.sample.windows, self.ground.plan.recipe)
            return self._described

    def suggestions(self, difference: Difference | None) -> list[tuple[int, int]]:
        """Rows and columns of the map, in the order of how much an example there would help."""
        if isinstance(difference, Taught):
            anchors, correction = self.described(difference.describer.automatic)[1], difference.correction
        else:
            start = difference or learn(self.sample.windows, replace(self.ground.plan.recipe, normalize=False))
            anchors = self.described(start)[1]
            correction = Correction(anchors[:0], np.empty(0, np.float32))
        candidates = anchors[:: len(anchors) // _CANDIDATES + 1]
        frame, places = self.ground.plan.frame, candidates.places.astype(int)
        mapped = np.zeros(len(candidates), bool)
        for window in self.sample.places:
            rows, cols = places - [[window.top], [window.left]]
            own = (rows >= 0) & (cols >= 0) & (rows < window.shape[0]) & (cols < window.shape[1])
            mapped[own] = self.ground.inside(window)[rows[own], cols[own]]
        if not mapped.any():
            return []
        order = most_telling(correction, candidates[mapped])
        return [(row - frame.top, col - frame.left) for row, col in places[:, mapped][:, order].T.tolist()]

    def _read(self, cube: Cube, windows: list[Window]) -> list[Pixels]:
        """Only the window around a new example is decoded."""
        if fresh := [window for window in windows if window not in self._windows]:
            read = Sampler(self.ground.runner, self.ground.forgetful()).valid_pixels(cube, fresh)
            found = {one.window: one for one in read}
            self._windows |= {window: found.get(window) for window in fresh}
        return [replace(one, values=one.values.copy()) for window in windows if (one := self._windows[window])]
