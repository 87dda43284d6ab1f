"""Measure what dask is given for a 100-gigapixel mosaic: one 4,000-pixel tile, 80 times across and down.

python benchmarks/graph.py

The mosaic is never read whole. It takes the fit of its one tile.
"""

import itertools
import pickle
import time
from dataclasses import replace

import inputs

import geochange
from geochange.config.load import build_job
from geochange.engine.finishing import Finisher
from geochange.engine.runners import Threads
from geochange.engine.tiling import Tiling
from geochange.workflow.fit import fit, measure
from geochange.workflow.plan import make_plan


def planned(before, after):
    return make_plan(build_job({"before": before, "after": after}))


def main() -> None:
    tile = inputs.pair(4000)
    paths = inputs.mosaic(tile, 80, 80)
    fitted = fit(measure(planned(*tile), Threads(2), keep_codes=False))
    print("| what | time | size |\n|---|---|---|")

    def timed(label, make, size):
        start = time.perf_counter()
        made = make()
        print(f"| {label} | {time.perf_counter() - start:.2f} s | {size(made)} |", flush=True)
        return made

    def pickled(value):
        return f"{len(pickle.dumps(value)) / 1e3:,.0f} kB"

    plan = timed("plan", lambda: planned(*paths), lambda plan: f"{plan.frame.size / 1e9:.1f} gigapixels")
    image = replace(fitted.measured.image, reader=plan.reader, tiling=Tiling.of(plan.reader, None, 64, is_local=False))
    fitted = replace(fitted, measured=replace(fitted.measured, plan=plan, image=image))
    finisher = Finisher(fitted.classifier, plan.areas, frozenset({"mask"}))
    work = timed(
        "a pass's blocks",
        lambda: finisher.over_blocks("classify", finisher.finish, {}, {}),
        lambda work: f"{len(work.items):,} blocks",
    )
    timed("the 256 tasks in flight on 64 threads", lambda: list(itertools.islice(work.tasks(), 256)), pickled)
    timed("all tasks of a pass", lambda: list(work.tasks()), pickled)
    mask = timed("lazy `result.mask`", lambda: geochange.Detection(fitted).mask, lambda mask: pickled(mask.data))
    timed("computing 1,000 x 1,000 pixels of it", lambda: mask[-1000:, -1000:].values, lambda part: "")


if __name__ == "__main__":
    main()
