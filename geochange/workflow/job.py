"""One pair from its plan to its files: see what is left to do, fit, draft, put in place."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.errors import PipelineError
from geochange.outputs.layers import LAYERS, NO_DATES
from geochange.outputs.marks import is_marked, mark
from geochange.outputs.refusals import refuse_inputs
from geochange.outputs.staging import Staging
from geochange.results import Summary
from geochange.sources.signatures import local_files
from geochange.workflow.fit import Fitted, fit, measure
from geochange.workflow.outputs import draft_outputs
from geochange.workflow.plan import Plan
from geochange.workflow.provenance import earlier_summary
from geochange.workflow.targets import check_formats, least_seen, require_room

_OF_ONE_RUN = ("status", "name", "outputs", "classes")  # classes are counted only if an output needs them


@dataclass(frozen=True)
class Order:
    """The outputs that a job still has to write, the mask last. With none, `earlier` is its result."""

    plan: Plan
    targets: dict[str, Path]
    staging: Staging
    fingerprint: str | None
    earlier: Summary | None

    @classmethod
    def of(cls, plan: Plan, fingerprint: str | None, overwrite: bool, protected: Sequence[Path] = ()) -> Order:
        """Raises at once if an output must not, or cannot, be written. `protected` are inputs beside the plan's."""
        behind_arrays = local_files(name for array in plan.arrays.values() for name in array.files)
        inputs = [*plan.local_inputs, *behind_arrays, *protected]
        wanted = dict(sorted(plan.job.output.paths().items(), key=lambda item: item[0] == "mask"))
        refuse_inputs(wanted.values(), inputs)  # also those that turn out to be up to date
        if "date" in wanted and not plan.job.scenes:
            raise PipelineError(NO_DATES)
        check_formats(wanted, plan.grid)
        targets, earlier = wanted, None
        if (mask := wanted.get("mask")) and (earlier := _written_as("mask", mask, fingerprint)):
            targets = {
                key: path for key, path in wanted.items() if not is_current(key, path, mask, earlier, fingerprint)
            }
            if "classes" in wanted.keys() - targets.keys():  # it may have been added after the mask was written
                earlier = _written_as("classes", wanted["classes"], fingerprint) or earlier
            earlier = replace(earlier, name=plan.job.name, outputs={key: str(path) for key, path in wanted.items()})
        staging = Staging(list(targets.values()), inputs=inputs, overwrite=overwrite)
        require_room(plan, targets, least_seen(plan))
        return cls(plan, targets, staging, fingerprint, earlier)

    @property
    def finished(self) -> Summary | None:
        """The earlier result, if nothing is left to write."""
        return None if self.targets else self.earlier

    def fulfil(self, runner: Runner, observer: Observer, fitted: Fitted | None = None) -> Summary:
        """`fitted` spares the first pass: it is the fit of a batch, or one that the library made earlier."""
        if self.finished:
            return self.finished
        fitted = self._own(fitted, runner) if fitted else fit(measure(self.plan, runner))
        observer.fitted(fitted.decision.mixture, self.plan.job.name)
        if not self.plan.outline:
            require_room(self.plan, self.targets, fitted.measured.histogram.total)
        with self.staging as staging:
            summary = draft_outputs(fitted, self.targets, staging, runner, observer, self.fingerprint)
            self._mark(staging)
            self.plan.refuse_changed_inputs()
            staging.commit()
        return summary

    def _mark(self, staging: Staging) -> None:
        if self.fingerprint and (mask := self.plan.job.output.mask):
            mask = staging.draft(mask) if "mask" in self.targets else mask
            for key in self.targets.keys() - {*LAYERS, "summary"}:
                mark(staging.draft(self.targets[key]), self.fingerprint, mask)

    def _own(self, fitted: Fitted, runner: Runner) -> Fitted:
        """The same fit, for the outputs of this order."""
        if "report" in self.targets and fitted.measured.glimpse is None:  # its pictures come from the first pass
            again = measure(self.plan, runner)
            return replace(
                fitted, measured=replace(again, histogram=fitted.measured.histogram, notes=fitted.measured.notes)
            )
        return replace(fitted, measured=replace(fitted.measured, plan=self.plan))


def _written_as(key: str, raster: Path, fingerprint: str | None) -> Summary | None:
    """The summary of the run that wrote `raster`, if that was this job and wrote it as no other output."""
    earlier = earlier_summary(raster, fingerprint)
    is_another = earlier and any(path == str(raster) for other, path in earlier.outputs.items() if other != key)
    return None if is_another else earlier


def is_current(key: str, path: Path, mask: Path, earlier: Summary, fingerprint: str | None) -> bool:
    """Whether `path` is this job's."""
    if key in LAYERS:
        return key == "mask" or _written_as(key, path, fingerprint) is not None
    if not (fingerprint and path.is_file()):
        return False
    return _says_the_same(path, earlier) if key == "summary" else is_marked(path, fingerprint, mask)


def _says_the_same(path: Path, summary: Summary) -> bool:
    """A summary needs no mark: it is this job's if it holds this job's results."""
    try:
        found, ours = json.loads(path.read_bytes()), json.loads(json.dumps(summary.as_dict()))
        return all(found[key] == value for key, value in ours.items() if key not in _OF_ONE_RUN)
    except (OSError, ValueError, KeyError, TypeError):
        return False
