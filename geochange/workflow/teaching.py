"""From a job's examples to the difference image that they teach, and what the summary says of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geochange.assess.examples import Examples
from geochange.core.detector import Difference, learn
from geochange.core.guided import STEP
from geochange.core.pixels import Flags, Pixels
from geochange.core.recipe import Recipe
from geochange.core.teaching.correction import Cases, Lesson
from geochange.core.teaching.taught import Describer, Taught, joined
from geochange.cube.reader import Cube
from geochange.engine.sampling import Sample
from geochange.errors import InputError
from geochange.grid import Window
from geochange.results import percent

_SQUARE = 128  # the examples in a square of this side share a window
_WINDOWS_AT_ONCE = 16
_POLYGON_WEIGHT = 16  # the most clicks that one polygon counts for
_MOST_NAMED = 20


@dataclass(frozen=True)
class Teaching:
    """`facts` and `notes` are for the summary. `used` are the examples that lie on seen ground."""

    difference: Taught
    facts: dict[str, Any]
    notes: list[str]
    used: Examples


@dataclass(frozen=True)
class Teacher:
    examples: Examples
    recipe: Recipe
    read: Callable[[Cube, list[Window]], list[Pixels]]  # those of the windows that hold any valid pixel

    def automatic(self, sample: Sample) -> Difference:
        """The image to start from. Where the pair cannot show which ground moved, the examples choose a reading."""
        try:
            return learn(sample.windows, self.recipe)
        except InputError as error:
            refusal = error  # any other fault than that is raised again by the next line
        recipes = replace(self.recipe, no_change_test=False), replace(self.recipe, normalize=False)
        readings = [learn(sample.windows, recipe) for recipe in recipes]
        lessons = [
            self.lesson(Describer.fitted(one, sample.windows, self.recipe)[0], sample.cube)[0] for one in readings
        ]
        if not all(len(lesson.cases) for lesson in lessons):
            raise InputError(f"{refusal}\nNo example of {self.examples.label} lies on ground that both dates show.")
        return readings[int(np.argmax([lesson.share_right(lesson.cases.score) for lesson in lessons]))]

    def teach(self, automatic: Difference, sample: Sample) -> Teaching:
        describer, anchors = Describer.fitted(automatic, sample.windows, self.recipe)
        lesson, examples = self.lesson(describer, sample.cube)
        used, agreement = np.unique(examples.owners), lesson.agreement(anchors)
        changed = int(examples.changed[used].sum())
        facts = {
            "changed": changed,
            "unchanged": len(used) - changed,
            "skipped": {examples.places[position]: why for position, why in sorted(examples.skipped.items())},
            "agreement": agreement,
        }
        return Teaching(Taught.by(describer, lesson.fit(anchors)), facts, _notes(examples.label, facts), examples)

    def lesson(self, describer: Describer, cube: Cube) -> tuple[Lesson, Examples]:
        """What the examples on seen ground look like, and those examples."""
        pixels, windows = self.examples.pixels, dict[Window, Flags]()
        squares = pixels // _SQUARE
        for square in np.unique(squares, axis=1).T:
            rows, cols = pixels[:, flags := (squares == square[:, None]).all(axis=0)].tolist()
            window = Window(min(rows), min(cols), max(rows) + 1, max(cols) + 1).grown(describer.halo)
            window = window.aligned(STEP, STEP).clipped(cube.grid.window)
            windows[window] = windows.get(window, flags) | flags
        parts, positions, places = list[Cases](), [np.empty(0, np.intp)], sorted(windows)
        for start in range(0, len(places), _WINDOWS_AT_ONCE):
            for read in self.read(cube, places[start : start + _WINDOWS_AT_ONCE]):
                own = np.flatnonzero(windows[read.window])
                seen, at = describer.seen(describer.planes(read)), pixels[:, own] - [[read.top], [read.left]]
                is_seen = seen.valid[*at]
                parts.append(describer.cases(seen, tuple(at[:, is_seen])))
                positions.append(own[is_seen])
        found = np.concatenate(positions)
        examples = self.examples.keeping(np.isin(np.arange(pixels.shape[1]), found), "on unseen ground")
        weights = np.minimum(1, _POLYGON_WEIGHT / np.bincount(examples.owners)[examples.owners])
        cases = joined(parts)[np.argsort(found)]
        cases.places[:, ~examples.is_point[examples.owners]] = np.nan  # a polygon shows a kind of ground, not a spot
        return Lesson(cases, examples.changed[examples.owners], weights, examples.owners), examples


def _notes(label: str, facts: dict[str, Any]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(facts["skipped"].values()):
        places = [place for place, why in facts["skipped"].items() if why == reason]
        more = f" and {len(places) - _MOST_NAMED:,} more" * (len(places) > _MOST_NAMED)
        notes.append(f"Examples of {label} that are {reason} were skipped: {', '.join(places[:_MOST_NAMED])}{more}.")
    if not facts["changed"] + facts["unchanged"]:
        return [*notes, "No example could be used, so nothing corrects the automatic map. Check their places and CRS."]
    notes.append(f"Examples corrected the map: {facts['changed']:,} changed and {facts['unchanged']:,} unchanged.")
    if facts["agreement"] is not None:
        notes.append(
            f"The cross-validated agreement with the examples is {percent(facts['agreement'])}. It is no accuracy "
            "estimate, since examples are no random sample: for that, use `geochange sample` and `assess`."
        )
    return notes
