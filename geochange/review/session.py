"""What both modes of the page share: the dates under a swipe, a pixel's values, and news of the work in hand."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from geochange.core.pixels import Bytes
from geochange.engine.runners import Runner
from geochange.grid import Window
from geochange.review.background import Background
from geochange.review.imagery import Imagery
from geochange.review.learner import Learner
from geochange.review.painting import Painter
from geochange.review.probe import probe
from geochange.review.subject import Subject
from geochange.workflow.plan import make_plan

Count = Annotated[int, Field(ge=0, le=10**9)]
Action = Callable[..., Any]


class Session:
    """The page may call the `questions`, which change nothing, and the `commands`. Places are in the map's pixels."""

    def __init__(self, subject: Subject, runner: Runner) -> None:
        self.subject, self._lock = subject, threading.RLock()
        self.learner = Learner(make_plan(subject.job.model_copy(update={"examples": None})), runner)
        self.ground = self.learner.ground
        self._imagery = Imagery(self.ground)
        self._painter = Painter(self.ground.plan, self.learner.sample, self.learner.automatic)
        self.background = Background(self._work)
        self.questions: list[Action] = [self.scene, self.news, self.date, self.pixel]
        self.commands: list[Action] = []

    def scene(self) -> dict[str, Any]:
        """What never changes."""
        plan = self.ground.plan
        titles = ["Difference"] if plan.job.image else ["Expected", "Seen"] if plan.job.scenes else ["Before", "After"]
        days = [sorted({str(one.time)[:10] for one in side.scenes if one.time}) for side in plan.sides.values()]
        return {
            "name": self.subject.given.name,
            "height": plan.grid.height,
            "width": plan.grid.width,
            "overviewStep": self.ground.overview.step,
            "pixelSize": plan.areas and float(plan.areas.nodes.mean()) ** 0.5,
            "dates": titles,
            "days": [" to ".join(dict.fromkeys(side[:1] + side[-1:])) for side in days],
            "mixes": list(self._painter.mixes),
        }

    def news(self, known: int = -1) -> dict[str, Any]:
        """The state, once it is no longer that of the revision `known`."""
        self.background.wait_for_news(known)
        return self.state()

    def state(self) -> dict[str, Any]:
        work = self.background
        return {
            "revision": work.revision,
            "progress": work.progress,
            "error": work.error,
            "surveyed": self._imagery.surveyed,
        }

    def date(self, top: Count, left: Count, bottom: Count, right: Count, step: Count, date: Count, mix: Count) -> Bytes:
        view = self.ground.view(Window(top, left, bottom, right), step)
        with self.background.held_back():
            return self._painter.date(self._imagery.values(view)[date], date, mix)

    def pixel(self, row: Count, col: Count) -> dict[str, Any]:
        with self.background.held_back():
            return probe(self.ground, self._imagery, self._in_scene(row, col))

    def _in_scene(self, row: int, col: int) -> Window:
        return self.ground.view(Window(row, col, row + 1, col + 1), 1).frame

    def _work(self) -> None:
        self._imagery.survey(partial(self.background.proceed, "Reading the images"))
