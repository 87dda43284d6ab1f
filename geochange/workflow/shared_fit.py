"""`fit: shared`: one mixture for the summed histograms of a batch, so that neighbouring tiles have no seams."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from geochange.core.detector import decide
from geochange.core.histogram import BINS, Histogram, encode
from geochange.engine.runners import Runner
from geochange.engine.tasks import single_threaded
from geochange.errors import InputError
from geochange.workflow.fit import Fitted, Measured, fit, measure
from geochange.workflow.plan import Plan


def usual_band_count(plans: Mapping[int, Plan]) -> int:
    counts = Counter(len(plan.band_names) for plan in plans.values())
    return max(counts, key=counts.__getitem__, default=0)


def with_band_count(plan: Plan, count: int) -> Plan:
    """A difference of more bands is larger, so it cannot be held to the same threshold."""
    if len(plan.band_names) != count:
        label = next(iter(plan.dates.values())).label
        raise InputError(
            f"{label} has {len(plan.band_names)} bands and the rest of the batch {count}, so it cannot share their fit."
            "\nChoose the same bands, or use fit: separate."
        )
    return plan


def shared_fingerprints(members: Mapping[int, Plan]) -> dict[int, str | None]:
    """Each mask depends on every pair that takes part in the fit."""
    own = [plan.fingerprint for plan in members.values()]
    everyone = hashlib.sha256("".join(sorted(map(str, own))).encode()).hexdigest()
    return {
        position: None if None in own else hashlib.sha256(f"{plan.fingerprint} {everyone}".encode()).hexdigest()
        for position, plan in members.items()
    }


def measure_lightly(plan: Plan, runner: Runner) -> Measured:
    """Without the codes or a report's pictures, which would pile up until the last pair is measured."""
    output = plan.job.output.model_copy(update={"report": None})
    return measure(replace(plan, job=plan.job.model_copy(update={"output": output})), runner, keep=False)


def fit_together(measured: Mapping[int, Measured]) -> dict[int, Fitted]:
    """A pair keeps its own `decision` and `context` settings. The order of the pairs does not matter."""
    # The image behind a fixed cut is in units of its own, and needs no fit.
    sharing = {position: scene for position, scene in measured.items() if not scene.plan.job.decision.delta}
    fitted = {position: fit(measured[position]) for position in measured.keys() - sharing.keys()}
    if not sharing:
        return fitted
    histogram = _summed([scene.histogram for scene in sharing.values()])
    differences = [scene.difference for scene in sharing.values()]
    # If the sample of any pair has already shown change, the batch has some.
    witness = max(differences, key=lambda difference: difference.shows_change)
    with single_threaded:
        decisions = {recipe: decide(histogram, witness, recipe) for recipe in {s.plan.recipe for s in sharing.values()}}
    return fitted | {i: Fitted(scene, histogram, decisions[scene.plan.recipe]) for i, scene in sharing.items()}


def _summed(histograms: list[Histogram]) -> Histogram:
    """Binned again about one centre. Each pair has its own bins, and the fit's cost grows with their number."""
    merged, counts = Histogram.merged(histograms), np.zeros(BINS, np.int64)
    centre = merged.quantile(0.5)
    np.add.at(counts, encode(merged.values, centre), merged.counts)
    return Histogram.from_counts(counts, centre)
