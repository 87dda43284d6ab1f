"""The mode that steps through the points of a sample. It cannot serve the mask, so the map cannot sway a label."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from geochange.assess.class_map import open_class_map
from geochange.assess.labels import Labels
from geochange.assess.points import Point, read_points
from geochange.cube.grids.overlap import ground_to_pixels
from geochange.engine.runners import Runner
from geochange.errors import InputError
from geochange.review.sample_file import refuse_unwritable, write_label
from geochange.review.session import Count, Session
from geochange.review.subject import Subject
from geochange.workflow.assess import estimate_from_samples, refuse_examples
from geochange.workflow.survey_words import area_in_words


class Labelling(Session):
    def __init__(self, subject: Subject, runner: Runner, samples: Path) -> None:
        refuse_unwritable(samples)
        if not subject.mask.is_file():
            raise InputError(f"{subject.mask} is not there, so its sample cannot be labelled. Run the job first.")
        with open_class_map(subject.mask) as source:
            self._samples, self._grid, self._classes, self._names = samples, source.grid, source.classes, source.names
            self._points = self._read()
            if not self._points:
                raise InputError(f"{samples} holds no point. Draw some with `geochange sample`.")
            self._places = np.array([[point.x for point in self._points], [point.y for point in self._points]])
            pixels = ground_to_pixels(self._places, source.grid.crs, source.grid)
            refuse_examples(samples, self._points, np.floor(pixels[::-1]), source)
        super().__init__(subject, runner)
        grid = self.ground.plan.grid
        self._pixels = np.floor(ground_to_pixels(self._places, self._grid.crs, grid))
        if not (is_on := ((self._pixels >= 0) & (self._pixels < [[grid.width], [grid.height]])).all(axis=0)).all():
            place = self._points[int(is_on.argmin())].place
            raise InputError(f"{samples}: {place} is off the map. Give the sample that was drawn from {subject.mask}.")
        self.questions.append(self.estimate)
        self.commands.append(self.label)

    def scene(self) -> dict[str, Any]:
        """`points` are rows and columns."""
        points = self._pixels[::-1].T.astype(int).tolist()
        return super().scene() | {"mode": "label", "classes": self._names, "points": points, "file": self._samples.name}

    def state(self) -> dict[str, Any]:
        return super().state() | {"labels": [point.reference for point in self._points]}

    def label(self, point: Count, label: Count | None) -> dict[str, Any]:
        """`label` is a position in `classes`, or None to leave the point unlabelled."""
        with self._lock:
            points = self._read()
            if [(one.x, one.y) for one in points] != [(one.x, one.y) for one in self._points]:
                raise InputError(f"The points of {self._samples} have changed. Start the review again.")
            write_label(self._samples, point, points[point], "" if label is None else self._names[label])
            self._points = self._read()
            self.background.announce()
            return self.state()

    def estimate(self) -> dict[str, Any]:
        with self._lock, self.background.held_back():
            survey = estimate_from_samples(self.subject.mask, self._samples, skip_unlabelled=True)
        return area_in_words(survey)

    def _read(self) -> list[Point]:
        return read_points(self._samples, self._grid, Labels(self._classes))
