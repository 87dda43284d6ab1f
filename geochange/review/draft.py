"""The map for one set of choices. It is made by the engine's own tasks, for a view at once and for the rest later.

Until the whole scene is counted, the mixture is fitted to the sample's histogram. From then on the draft is `exact`:
it is the map that a run writes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from geochange.core.classified import Classified, Stages
from geochange.core.classing import Labeller
from geochange.core.detector import Difference, decide
from geochange.core.histogram import BINS, Codes, Histogram, count, decode, encode
from geochange.core.pixels import CHANGED, NODATA, Bytes
from geochange.core.regions import BlockRegions, drop_small, join_regions, label_block
from geochange.cube.pieces import Pieces
from geochange.engine.classifying import Classifier, Finished
from geochange.engine.differencing import BLANK_CODE, CODES, Differencer
from geochange.engine.sampling import Sample
from geochange.engine.tasks import Task
from geochange.grid import Window
from geochange.review.ground import Ground, Proceed, View
from geochange.workflow.fit import centre_for
from geochange.workflow.plan import Plan

SMALL_PIXELS = 1_500_000  # a scene of up to this size is counted whole before it is shown
_REGION_REACH = 96, 2048  # pixels around a view in which small regions are traced, before and after it is exact


class Draft:
    """`histogram` is the one that was fitted, and `mapped` that of the ground in the area of interest.

    `area` and `seen_area` are in square metres, or else in pixels. `skipped` says why an example is not used.
    `counted` is the share of the scene that is in the overview.
    """

    def __init__(
        self,
        ground: Ground,
        plan: Plan,
        difference: Difference,
        sample: Sample,
        skipped: dict[int, str],
        earlier: Draft | None,
    ) -> None:
        self._ground, self.plan, self.difference, self.skipped = ground, plan, difference, skipped
        self.exact, self.counted, self.area = False, 0.0, 0.0
        self.seen_area: float = earlier.seen_area if earlier else 0.0
        self.stages: Stages
        self._centre = centre_for(plan, difference, sample)
        differencer = Differencer(difference, self._centre, ground.tiling, None)
        self._codes = differencer.tasks(list(ground.readings.values()), keep=True)[1]
        self._coarse, self._is_known = ground.overview.blank(BLANK_CODE, np.uint16), ground.overview.blank(0, bool)
        self._stand_in = earlier._coarse_mask(earlier.stages) if earlier else ground.overview.blank(0, np.uint8)
        if ground.cube.grid.window.size <= SMALL_PIXELS:
            self.settle(lambda _: None)
        else:
            self._estimate(sample)

    def _estimate(self, sample: Sample) -> None:
        images = [self.difference.of(replace(one, values=one.values.copy())) for one in sample.windows]
        inside = [image[self._ground.inside(window)] for image, window in zip(images, sample.places, strict=True)]
        self.mapped = Histogram.of(np.concatenate(inside))
        self._fit(count(encode(np.concatenate([image.ravel() for image in images]), self._centre)))

    def _fit(self, counts: Any) -> None:
        self.histogram = Histogram.from_counts(counts, self._centre)
        self.stages = self.overruled(self.plan.recipe.threshold)

    def overruled(self, threshold: float | None) -> Stages:
        """The stages with this threshold, or else with that of the fit."""
        decision = decide(self.histogram, self.difference, replace(self.plan.recipe, threshold=threshold))
        return Stages(self.difference, self._centre, decision, Labeller(()))

    def settle(self, proceed: Proceed) -> None:
        """Count the whole scene, as the two passes of a run do."""
        if self.exact:
            return
        ground, plan, counts = self._ground, self.plan, np.zeros(BINS, np.int64)

        def add(facts: tuple[Codes, Any, Window, Codes]) -> None:
            used, found, place, coarse = facts
            counts[used] += found
            self._coarse[place.slices], self._is_known[place.slices] = coarse, True
            self.counted += 1 / len(tasks)

        tasks = [Task("count", partial(_survey, ground, block), [task]) for block, task in self._codes.tasks.items()]
        self._pass(tasks, add, lambda share: proceed(0.9 * share))
        self._fit(counts)
        self.mapped = Histogram.from_counts(count(self._coarse), self._centre)

        classifier = Classifier(self.stages, self._codes.tiling, plan.frame, plan.outline, plan.areas, frozenset())
        regions, finished = list[BlockRegions](), list[Finished]()
        if plan.job.min_area_m2:
            self._pass(classifier.region_tasks(self._codes), regions.append, lambda _: proceed(0.9))
        verdicts = join_regions(regions, plan.job.min_area_m2) if plan.job.min_area_m2 else {}
        tasks = list(classifier.tasks(self._codes, ground.cube, ground.decoder, verdicts).values())
        self._pass(tasks, finished.append, lambda share: proceed(0.9 + 0.1 * share))
        self.area = sum(block.changed_area if plan.areas else block.changed for block in finished)
        pixel = float(plan.areas.nodes.mean()) if plan.areas else 1.0
        self.seen_area, self.exact = self.mapped.total * ground.overview.step**2 * pixel, True

    def _pass(self, tasks: Sequence[Task], consume: Callable[[Any], None], proceed: Proceed) -> None:
        shares = iter(np.linspace(0, 1, len(tasks) + 1)[1:].tolist())

        def step(facts: Any) -> None:
            consume(facts)
            proceed(next(shares))

        self._ground.runner.run("review", tasks, step)

    def mask(self, view: View, threshold: float | None = None) -> Bytes:
        """With a `threshold`, it is a preview of that."""
        ground, plan = self._ground, self.plan
        stages = self.stages if threshold is None else self.overruled(threshold)
        if ground.overview.step > 1 and ground.holds(view):
            return self._coarse_mask(stages)[ground.in_overview(view)]
        # A region that is too small has too few pixels to reach farther than this.
        least = plan.job.min_area_m2 / plan.areas.nodes.min() if plan.job.min_area_m2 and plan.areas else 0
        wider = view.frame.grown(min(math.ceil(least), _REGION_REACH[self.exact])).clipped(plan.frame)
        held = wider.grown(stages.decision.halo).clipped(ground.tiling.extent)
        mask = Classified(stages, wider, held, self._codes_of(held), _unused, [], _unused).mask
        mask[~ground.inside(wider)] = NODATA
        if plan.job.min_area_m2 and plan.areas and (mask == CHANGED).any():
            areas = plan.areas.weights(wider.moved(-plan.frame.top, -plan.frame.left))
            mask = drop_small(mask, join_regions([label_block(mask, wider, areas)], plan.job.min_area_m2)[wider])
        return view.of(mask, wider)[1]

    def value_at(self, pixel: Window) -> float:
        return float(decode(self._codes_of(pixel), self._centre).item())

    def _coarse_mask(self, stages: Stages) -> Bytes:
        """Each pixel stands alone, since its neighbours are not in the overview."""
        alone = replace(stages, decision=replace(stages.decision, beta=0))
        return np.where(self._is_known, alone.decision.mask(alone.grades[self._coarse]), self._stand_in)

    def _codes_of(self, window: Window) -> Codes:
        found: list[Codes] = []
        task = Task("view", lambda *needs: Pieces(facts=_assembled(window, needs)), self._codes.under(window))
        self._ground.runner.run("view", [task], found.append)
        return found[0]


def _assembled(window: Window, needs: Sequence[Pieces]) -> Codes:
    found = Pieces.joined(needs).assembled(CODES, window, BLANK_CODE)
    return np.full(window.shape, BLANK_CODE, np.uint16) if found is None else found[0]


def _survey(ground: Ground, block: Window, need: Pieces) -> Pieces:
    """A block's histogram, without its empty bins, and its part of the overview."""
    counts = count(codes := _assembled(block, [need]))
    if ground.plan.outline:
        codes[~ground.inside(block)] = BLANK_CODE
    return Pieces(facts=(used := np.flatnonzero(counts), counts[used], *ground.overview.of(codes, block)))


def _unused(*_: Window) -> Any:
    raise AssertionError("a mask needs neither labels nor pixels")
