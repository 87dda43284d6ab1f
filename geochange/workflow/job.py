"""One pair from its plan to its files: see what is left to do, fit, draft, put in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.io.polygons import check_polygon_path
from geochange.io.staging import Staging, refuse_inputs, sweep
from geochange.results import Summary
from geochange.workflow.fit import Fitted, fit, measure
from geochange.workflow.outputs import draft_outputs
from geochange.workflow.plan import Plan
from geochange.workflow.provenance import earlier_summary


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
        output, inputs = plan.job.output, [*plan.local_inputs, *protected]
        wanted = dict(sorted(output.paths().items(), key=lambda item: item[0] == "mask"))
        refuse_inputs(wanted.values(), inputs)
        if output.polygons:
            check_polygon_path(output.polygons, plan.grid)
        targets, earlier = wanted, None
        if output.mask and (earlier := earlier_summary(output.mask, fingerprint)):
            targets = {key: path for key, path in wanted.items() if not _is_current(path, output.mask, earlier)}
            earlier = replace(earlier, name=plan.job.name, outputs={key: str(path) for key, path in wanted.items()})
        return cls(
            plan, targets, Staging(list(targets.values()), inputs=inputs, overwrite=overwrite), fingerprint, earlier
        )

    @property
    def finished(self) -> Summary | None:
        """The earlier result, if nothing is left to write."""
        return None if self.targets else self.earlier

    def fulfil(self, runner: Runner, observer: Observer, fitted: Fitted | None = None) -> Summary:
        for folder in {path.parent for path in self.plan.job.output.paths().values()}:
            sweep(folder)
        if self.finished:
            return self.finished
        fitted = fitted or fit(measure(self.plan, runner))
        observer.fitted(fitted.decision.mixture)
        with self.staging as staging:
            summary = draft_outputs(fitted, self.targets, staging, runner, self.fingerprint)
            self.plan.refuse_changed_inputs()
            staging.commit()
        return summary


def _is_current(path: Path, mask: Path, earlier: Summary) -> bool:
    """Whether `path` was written with this mask or after it, and so is not left from another job."""
    if not path.is_file():
        return False
    return str(path) in earlier.outputs.values() or path.stat().st_mtime_ns >= mask.stat().st_mtime_ns
