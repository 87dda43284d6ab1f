"""The options that several commands share, and the pipeline keys that they set."""

from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


_COUNT = click.IntRange(min=1)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")
set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Set any pipeline key. Repeatable."
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace outputs that are already there.")
running_options = _together(
    set_option,
    click.option("--chunk", type=_COUNT, metavar="PIXELS", help="The side of a block. It never changes the result."),
    click.option("--workers", type=_COUNT, metavar="N", help="Local threads. The default is one for each core."),
    click.option("--scheduler", metavar="ADDRESS", help="A dask scheduler's address or scheduler file."),
    overwrite_option,
    json_option,
    click.option("-q", "--quiet", is_flag=True, help="Print errors only."),
    click.option("-v", "--verbose", is_flag=True, help="Print each iteration of the fit."),
)
mapping_options = _together(
    click.option("-o", "--output", "mask", required=True, metavar="MASK", help="The change mask to write (.tif)."),
    click.option("--bands", metavar="LIST", help="Numbers from 1, or names: 2,3,4 or red,nir."),
    click.option("--aoi", metavar="AREA", help="A vector file, or west,south,east,north. Only this is mapped."),
    click.option("--preset", metavar="bruzzone2000", help="The published method and nothing more."),
    click.option("--classes", metavar="FILE", help="Also write the class of each change (.tif)."),
    click.option("--areas", metavar="FILE", help="Also write the area of each class (.csv)."),
    click.option("--polygons", metavar="FILE", help="Also write the changed regions (.gpkg or .geojson)."),
    click.option("--report", metavar="FILE", help="Also write an HTML report."),
)
scene_options = _together(
    click.option(
        "--catalog", metavar="STAC", help="earth-search, planetary-computer, copernicus, an address or a file."
    ),
    click.option("--collection", metavar="NAME", help="The catalog's collection, such as sentinel-2-c1-l2a."),
    click.option("--target", metavar="burn|flood|vegetation_loss", help="Map only this kind of event."),
    click.option("--examples", metavar="FILE", help="Labelled points or polygons that correct the map."),
    click.option("--sar", metavar="amplitude|power|db", help="The images are radar, in this unit."),
    click.option("--method", metavar="cva|mad", help="mad suits dates whose bands or sensors differ."),
    click.option("--index", metavar="NAME", help="Compare ndvi, nbr, ndwi, mndwi, ndbi, or two bands: a,b."),
    click.option("--direction", metavar="increase|decrease", help="Map only this sign of after minus before."),
)
# The pipeline key behind each flag that is not named like it.
KEYS = {
    "catalog": "catalog.url",
    "collection": "catalog.collection",
    "mask": "output.mask",
    "classes": "output.classes",
    "date": "output.date",
    "areas": "output.areas",
    "polygons": "output.polygons",
    "report": "output.report",
    **{flag: f"difference.{flag}" for flag in ("method", "index", "direction")},
    **{flag: f"em.{flag}" for flag in ("alpha", "max_iter", "tol")},
}
COMPUTE_FLAGS = ("chunk", "workers", "scheduler")
