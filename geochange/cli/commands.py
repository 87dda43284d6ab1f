"""The commands. Each imports its workflow when it runs, so that `--help` is quick."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from geochange.cli import display
from geochange.cli.assess import assess, sample
from geochange.cli.options import (
    COMPUTE_FLAGS,
    KEYS,
    json_option,
    mapping_options,
    running_options,
    scene_options,
    set_option,
)
from geochange.cli.review import review
from geochange.version import VERSION

if TYPE_CHECKING:
    from geochange.config.schema import Pipeline


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, message="geochange %(version)s")
def commands() -> None:
    """Map what changed between two satellite images.

    \b
    Example:
      geochange detect 2023.tif 2024.tif -o change.tif
    """


@commands.command()
@click.argument("before")
@click.argument("after")
@mapping_options
@scene_options
@running_options
def detect(**flags: Any) -> int:
    """Map the change between two dates.

    BEFORE and AFTER are rasters, URLs, or Sentinel-2 or Landsat product folders. A pattern in quotes, or a
    folder of products, gives a side several scenes. So does a range of days, 2025-06-01/2025-06-30, with --catalog.

    \b
    Examples:
      geochange detect 2023.tif 2024.tif -o change.tif --report change.html
      geochange detect S2A_JULY.SAFE S2B_AUGUST.SAFE -o burn.tif --target burn
      geochange detect dry_VV.tif wet_VV.tif -o flood.tif --target flood --sar power
    """
    return _execute(None, **flags)


@commands.command()
@click.argument("scenes", nargs=-1, required=True)
@click.option("--since", required=True, metavar="DAY", help="The first day to monitor. Earlier scenes are the history.")
@click.option("--until", metavar="DAY", help="The last day to monitor.")
@click.option("--date", metavar="FILE", help="Also write the day of each change (.tif).")
@mapping_options
@scene_options
@running_options
def monitor(scenes: tuple[str, ...], **flags: Any) -> int:
    """Find and date lasting change in a series.

    Each pixel is compared with its own history and its seasons. SCENES are files, a pattern, a folder of
    products, a file with a time axis, or a range of days with --catalog.

    \b
    Example:
      geochange monitor 'scenes/*.tif' --since 2024-01-01 -o loss.tif --date when.tif
    """
    return _execute(None, scenes=list(scenes) if len(scenes) > 1 else scenes[0], **flags)


@commands.command()
@click.argument("image", metavar="DIFFERENCE")
@mapping_options
@click.option("--alpha", metavar="0..1", help="Start the fit as the paper does, leaving out this share of the range.")
@click.option("--max-iter", metavar="N", help="The most iterations of the fit (500).")
@click.option("--tol", metavar="X", help="Stop when the mean log-likelihood moves by less (1e-9).")
@running_options
def threshold(**flags: Any) -> int:
    """Map the change in a ready-made difference image.

    DIFFERENCE has one band of any range, in which high means changed.

    \b
    Example:
      geochange threshold dnbr.tif -o burn.tif --set output.plot=fit.png
    """
    return _execute(None, **flags)


@commands.command()
@click.argument("pipeline")
@running_options
def run(pipeline: str, **flags: Any) -> int:
    """Run a pipeline of one pair or many.

    \b
    Example:
      geochange run burn.yaml --set min_area_m2=5000
    """
    return _execute(pipeline, **flags)


@commands.command()
@click.argument("pipeline")
@set_option
@json_option
def check(pipeline: str, overrides: tuple[str, ...], as_json: bool) -> int:
    """Show a pipeline's plan, from headers alone.

    \b
    Example:
      geochange check burn.yaml
    """
    from geochange.config.load import load_pipeline
    from geochange.workflow.pipeline import check_pipeline

    loaded = load_pipeline(pipeline, overrides)
    return display.show_plans(check_pipeline(loaded), loaded.batch, as_json)


@commands.command()
@click.argument("before")
@click.argument("after")
def init(before: str, after: str) -> None:
    """Print a commented pipeline for a pair.

    \b
    Example:
      geochange init 2023.tif 2024.tif > change.yaml
    """
    from geochange.workflow.starter import starter_pipeline

    display.emit(starter_pipeline(before, after))


commands.add_command(review)
commands.add_command(sample)
commands.add_command(assess)


@commands.command()
@click.argument("folder")
@click.option("--series", is_flag=True, help="Write a series of scenes in a STAC catalog, in place of a pair.")
def demo(folder: str, series: bool) -> None:
    """Write a sample pair and a pipeline to start from.

    \b
    Example:
      geochange demo trial && geochange run trial/pipeline.yaml
    """
    from geochange.workflow.demo import write_demo
    from geochange.workflow.demo_series import write_series_demo

    what, pipeline = ("series", write_series_demo(folder)) if series else ("pair", write_demo(folder))
    display.say(f"Wrote a simulated {what} and its pipeline. Next:", f"  geochange run {pipeline}")


def _execute(path: str | None, as_json: bool, quiet: bool, verbose: bool, overwrite: bool, **flags: Any) -> int:
    pipeline = _pipeline(path, **{flag: value for flag, value in flags.items() if value is not None})
    from geochange.cli.progress import watching
    from geochange.workflow.pipeline import run_pipeline

    if pipeline.compute.scheduler:  # distributed logs a lost connection as pages of tracebacks; our error is a line
        logging.disable(logging.CRITICAL)
    with watching(quiet, verbose) as observer:
        outcome = run_pipeline(pipeline, observer, overwrite, processes=True)
    return display.show_outcome(outcome, pipeline.table, as_json, quiet)


def _pipeline(path: str | None, overrides: tuple[str, ...], **flags: Any) -> Pipeline:
    from geochange.config.load import build_pipeline, load_pipeline

    if "scheduler" in flags and Path(flags["scheduler"]).is_file():  # a flag's path starts from the working folder
        flags["scheduler"] = Path(flags["scheduler"]).absolute()
    overrides += tuple(f"compute.{flag}={flags.pop(flag)}" for flag in COMPUTE_FLAGS if flag in flags)
    if path is None:
        return build_pipeline({KEYS.get(flag, flag): value for flag, value in flags.items()}, overrides)
    return load_pipeline(path, overrides)
