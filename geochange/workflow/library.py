"""The calls of `import geochange`."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from geochange.allocator import keep_freed_memory
from geochange.config.inputs import is_scene_list
from geochange.config.load import build_job, load_pipeline
from geochange.config.schema import Job
from geochange.config.section import Section
from geochange.core.composite import Reduction
from geochange.core.mixture import fit_histogram
from geochange.core.recipe import SarUnit, Target
from geochange.engine.decoding import Decoder
from geochange.engine.progress import Observer
from geochange.engine.runners import open_runner
from geochange.engine.sampling import Sampler
from geochange.engine.screening import screen
from geochange.engine.tiling import Tiling
from geochange.errors import PipelineError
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
    from numpy.typing import ArrayLike

Keys: TypeAlias = Mapping[str, Any]
Date: TypeAlias = "str | os.PathLike[str] | Keys | Sequence[Any] | xr.DataArray | xr.Dataset | ArrayLike | None"
Bands: TypeAlias = int | str | Sequence[int | str] | Mapping[str, int | str]
CatalogKeys: TypeAlias = str | os.PathLike[str] | Keys
Area: TypeAlias = str | os.PathLike[str] | Sequence[float] | Keys
Source: TypeAlias = str | os.PathLike[str] | Keys

__all__ = ["Detection", "Failure", "MixtureFit", "Summary", "detect", "fit_mixture", "monitor", "open_pair", "run"]

_NOT_ARRAYS = str, os.PathLike, Section, type(None)


@explained()
def detect(
    before: Date = None,
    after: Date = None,
    *,
    image: Date = None,
    bands: Bands | None = None,
    catalog: CatalogKeys | None = None,
    composite: Reduction | None = None,
    aoi: Area | None = None,
    exclude: Source | Sequence[Source] | None = None,
    sar: SarUnit | None = None,
    target: Target | None = None,
    examples: str | os.PathLike[str] | None = None,
    preset: Literal["bruzzone2000"] | None = None,
    coregister: Literal["auto", "none"] | None = None,
    normalize: Literal["robust", "none"] | None = None,
    find_clouds: bool | None = None,
    difference: Keys | None = None,
    em: Keys | None = None,
    decision: Keys | None = None,
    context: Keys | None = None,
    min_area_m2: float | None = None,
    classes: Keys | None = None,
    zones: Source | None = None,
    output: Keys | None = None,
    compute: Keys | None = None,
    name: str | None = None,
    overwrite: bool = False,
    **keys: Any,
) -> Detection:
    """Fit the change between two dates. Each keyword is the pipeline key of that name, and None is its default.

    Parameters
    ----------
    before, after
        Each a path or URL, a product folder, an array, or a dict of that date's keys, such as `path` and `mask`.
        Several scenes are a list, a pattern, or an array with a `time` dimension.
    image
        A ready-made difference image, in place of both dates.
    bands
        The bands to compare: numbers from 1, names, or names for numbers, as in `{"red": 4}`.
    catalog
        The STAC catalog for dates that are ranges of days: its `url`, `collection` and `max_cloud`.
    composite
        How the scenes of a side are reduced. The default is "median", and "mean" for radar.
    aoi
        The area to map: a vector file, or west, south, east and north.
    exclude
        Ground to leave out: polygons, or rasters with a rule, as in `{"path": "slope.tif", "above": 5}`.
    sar
        The unit of radar images. It selects the log-ratio.
    target
        The one kind of event to map. Without it, any change of the ground is mapped.
    examples
        A file of points or polygons with a `reference`, changed or unchanged, that correct the map.
    preset
        The published method and nothing more.
    coregister
        Whether `after` is moved by whole pixels when it is clearly shifted. The default is "auto".
    normalize
        Whether each band's gain and offset are matched on unchanged ground. The default is "robust".
    find_clouds
        Whether cloud, shadow and snow that no layer masks are set aside by their colours. The default is True.
    difference
        How the dates become one image: `method`, `index` and `direction`.
    em
        The fit of the mixture: `alpha`, `max_iter` and `tol`.
    decision
        Where you overrule the fit: `threshold`, `delta` and `no_change_test`.
    context
        `beta`, the weight of each neighbour's label.
    min_area_m2
        Smaller changed regions are dropped.
    classes
        Your own classes of delta: `breaks` and `names`.
    zones
        Polygons in which areas are added up: a path, or `path` and `field`.
    output
        Files to write at once, with the keys of `Detection.write`.
    compute
        `scheduler`, `workers` and `chunk`. They never change the result.
    name
        Replaces `{name}` in paths.
    overwrite
        Whether `output` may replace the files of another job.
    **keys
        Pipeline keys with dots, as in `**{"after.nodata": 0}`.

    Returns
    -------
    Detection
        The verdict, what was learnt, and the lazy layers.

    Examples
    --------
    >>> result = geochange.detect("before.tif", "after.tif", difference={"index": "ndvi", "direction": "decrease"})
    >>> result.verdict
    'change'
    >>> summary = result.write("loss.tif")
    """
    return _detection(_plan(locals()), overwrite)


@explained()
def monitor(
    scenes: Date,
    since: str | datetime.date | None = None,
    until: str | datetime.date | None = None,
    *,
    overwrite: bool = False,
    **keys: Any,
) -> Detection:
    """Find and date lasting change, by comparing each pixel with its own history and its seasons.

    Parameters
    ----------
    scenes
        The series: a list, a pattern, a range of days, an array with a `time` dimension, or a dict of its keys.
    since, until
        The first and the last day to monitor. Scenes before `since` are the history.
    overwrite, **keys
        As for `detect`, such as `target`, `sar`, `aoi` and `output`.

    Returns
    -------
    Detection
        As from `detect`, with the day of each change in `date`.
    """
    given = {key: value for key, value in keys.items() if value is not None}
    return _detection(_plan({"scenes": scenes, "since": since, "until": until, "keys": given}), overwrite)


def _detection(plan: Plan, overwrite: bool) -> Detection:
    order = Order.of(plan := replace(plan, may_grow=True), plan.fingerprint, overwrite)
    with open_runner(plan.job.compute) as runner:
        fitted = fit(measure(plan, runner))
        if order.targets:
            order.fulfil(runner, Observer(), fitted)
        else:
            plan.refuse_changed_inputs()
    return Detection(fitted)


@explained()
def open_pair(
    before: Date,
    after: Date,
    *,
    bands: Bands | None = None,
    catalog: CatalogKeys | None = None,
    composite: Reduction | None = None,
    aoi: Area | None = None,
    sar: SarUnit | None = None,
    compute: Keys | None = None,
    **keys: Any,
) -> xr.Dataset:
    """Both dates on one grid, lazily. Only a small sample is read now, to recognise untagged fill.

    Parameters
    ----------
    before, after, bands, catalog, composite, aoi, compute, **keys
        As for `detect`.
    sar
        The unit of radar images, which helps to tell dark water from fill.

    Returns
    -------
    xarray.Dataset
        `before` and `after` as scaled `float32` (band, y, x), NaN where missing or masked.

    Examples
    --------
    >>> pair = geochange.open_pair("before.tif", "after.tif", bands=["red", "nir"])
    >>> pair["after"].dims
    ('band', 'y', 'x')
    >>> result = geochange.detect(pair["before"], pair["after"])
    """
    # A radar unit changes no value here, and is only needed to detect.
    plan = _plan(locals(), comparing=False)
    if len({len(date.bands) for date in plan.dates.values()}) > 1:
        raise PipelineError("open_pair needs as many bands in both dates. Give the paths to detect instead.")
    sampled = Decoder(plan.arrays, composites=dict(plan.composites))
    with open_runner(plan.job.compute) as runner, ThreadPoolExecutor(1) as pool:
        screen(sampled, runner)
        sampling = pool.submit(Sampler(runner, sampled).sample, plan.cube)  # while xarray loads, which takes longer
        try:
            from geochange.workflow.opened import as_dataset

            cube = sampling.result().cube
        except BaseException:
            runner.stop()
            raise
        return as_dataset(plan, cube, Tiling.of(cube, plan.job.compute.chunk, runner), sampled)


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
    keep_freed_memory()
    return run_pipeline(load_pipeline(pipeline, [set] if isinstance(set, str) else set), Observer(), overwrite)


def _plan(arguments: Mapping[str, Any], *, comparing: bool = True) -> Plan:
    """From the arguments of a call, by name. An array can stand wherever a date's path can."""
    allow_plain_images()
    keep_freed_memory()
    keys = {key: value for key, value in arguments.items() if key in Job.model_fields and value is not None}
    keys, arrays = keys | arguments["keys"], {}
    for role in ("before", "after", "image", "scenes"):
        source = keys.get(role)
        source = source if isinstance(source, dict) else {"path": source}
        if not isinstance(source.get("path"), _NOT_ARRAYS) and not (is_scene_list(source["path"]) and source["path"]):
            from geochange.sources.arrays import as_inputs

            arrays[role] = as_inputs(source["path"], role)
            is_settled = arrays[role][0].opened and f"{role}.nodata" not in keys
            keys[role] = ({"nodata": "none"} if is_settled else {}) | source | {"path": f"the {role} array"}
    return make_plan(build_job(keys), arrays, comparing=comparing)
