"""The calls of `import geochange`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from geochange.config.load import build_job, load_pipeline
from geochange.config.section import Section
from geochange.core.mixture import fit_histogram
from geochange.engine.decoding import Decoder
from geochange.engine.progress import Observer
from geochange.engine.runners import open_runner
from geochange.engine.sampling import Sampler
from geochange.engine.tiling import Tiling
from geochange.errors import PipelineError
from geochange.outputs.layers import Layer
from geochange.results import Failure, Summary
from geochange.sources.gdal import allow_plain_images
from geochange.workflow.detection import Detection, MixtureFit
from geochange.workflow.faults import explained
from geochange.workflow.fit import fit, measure
from geochange.workflow.job import Order
from geochange.workflow.pipeline import run_pipeline
from geochange.workflow.plan import Plan, make_plan

if TYPE_CHECKING:
    import xarray as xr


__all__ = ["Detection", "Failure", "MixtureFit", "Summary", "detect", "fit_mixture", "open_pair", "run"]

_NOT_ARRAYS = str, os.PathLike, Section, type(None)
_VALUES = Layer("float32", np.nan, band=None)


@explained()
def detect(before: Any = None, after: Any = None, *, overwrite: bool = False, **keys: Any) -> Detection:
    """Fit the change between two dates, each a path, a pipeline's dict of keys, or an array.

    Keywords are pipeline keys. With `output`, the files are written at once. `image` takes a ready-made difference.

        result = geochange.detect("2023.tif", "2024.tif", difference={"index": "nbr", "direction": "decrease"})
        result.write("burn.tif")
    """
    plan = _plan({"before": before, "after": after}, keys)
    order = Order.of(plan, plan.fingerprint, overwrite)
    with open_runner(plan.job.compute) as runner:
        fitted = fit(measure(plan, runner))
        if order.targets:
            order.fulfil(runner, Observer(), fitted)
        else:
            plan.refuse_changed_inputs()
    return Detection(fitted)


@explained()
def open_pair(before: Any, after: Any, **keys: Any) -> xr.Dataset:
    """Both dates on one grid as lazy, scaled `float32` (band, y, x), NaN where missing. Keywords are pipeline keys.

    Only a small sample is read now, to recognise untagged fill.
    """
    import xarray as xr

    from geochange.engine.lazy import lazy_layer
    from geochange.engine.opened import OpenedScene, value_tasks
    from geochange.sources.array_headers import grid_of
    from geochange.sources.arrays import OPENED, Opened

    # A radar unit changes no value here, and is only needed to detect.
    plan = _plan({"before": before, "after": after}, keys, comparing=False)
    if len({len(date.bands) for date in plan.dates.values()}) > 1:
        raise PipelineError("open_pair needs as many bands in both dates. Give the paths to detect instead.")
    sampled, dates, files = Decoder(plan.arrays), {}, tuple(map(str, plan.local_inputs))
    with open_runner(plan.job.compute) as runner:
        cube = Sampler(runner, sampled).sample(plan.cube).cube
        tiling = Tiling.of(cube, plan.job.compute.chunk, runner)
    for role, scene in zip(plan.dates, cube.dates, strict=True):
        tasks = value_tasks(scene, Decoder(plan.arrays), tiling, plan.frame, plan.outline)
        dates[role] = date = lazy_layer(
            role, tasks, attrgetter("facts"), _VALUES, plan.band_labels, plan.grid, plan.arrays.values()
        )
        date.encoding[OPENED] = Opened(files, date.data.name)
        if not (plan.arrays or plan.outline):
            date.encoding[OPENED] = OpenedScene(files, date.data.name, scene, grid_of(date, role), sampled.kept)
    return xr.Dataset(dates)


@explained()
def fit_mixture(image: Any, alpha: float = 0.5, max_iter: int = 500, tol: float = 1e-9) -> MixtureFit:
    """Two free Gaussians fitted to every valid value of a numpy, dask or xarray array, as in the published method.

    fit = geochange.fit_mixture(abs(after - before))
    changed = abs(after - before) > fit.threshold
    """
    from geochange.engine.array_histogram import histogram_of

    em = build_job({"em": {"alpha": alpha, "max_iter": max_iter, "tol": tol}}).em
    histogram = histogram_of(image)
    return MixtureFit.of(fit_histogram(histogram, **em.model_dump(exclude_none=True)), histogram)


@explained()
def run(
    pipeline: str | os.PathLike[str], *, overwrite: bool = False, set: str | Sequence[str] = ()
) -> Summary | list[Summary | Failure]:
    """Run a pipeline file. `set` holds `key.path=value` overrides.

    One pair gives its `Summary` or raises. A batch gives a `Summary` or a `Failure` for each pair.
    """
    allow_plain_images()
    return run_pipeline(load_pipeline(pipeline, [set] if isinstance(set, str) else set), Observer(), overwrite)


def _plan(dates: dict[str, Any], keys: dict[str, Any], *, comparing: bool = True) -> Plan:
    """An array can stand wherever a date's path can."""
    allow_plain_images()
    keys, arrays = keys | dates, {}
    for role in ("before", "after", "image"):
        source = keys.get(role)
        source = source if isinstance(source, dict) else {"path": source}
        if not isinstance(source.get("path"), _NOT_ARRAYS):
            from geochange.sources.arrays import as_input

            arrays[role] = array = as_input(source["path"], role)
            is_settled = array.opened and f"{role}.nodata" not in keys
            keys[role] = ({"nodata": "none"} if is_settled else {}) | source | {"path": f"the {role} array"}
    return make_plan(build_job(keys), arrays, comparing=comparing)
