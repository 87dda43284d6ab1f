"""The `sample` and `assess` commands."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from geochange.cli import display
from geochange.cli.options import json_option, overwrite_option

if TYPE_CHECKING:
    from geochange.core.accuracy import Estimate
    from geochange.workflow.assess import Comparison, Survey

_FILE = click.Path(path_type=Path, readable=False)
_BY_CLASS = "Mapped", "User's accuracy", "Producer's accuracy"


@click.command()
@click.argument("mask")
@click.option("-o", "--output", type=_FILE, required=True, help="The points to write: .csv or .gpkg.")
@click.option("-n", "--count", default=600, show_default=True, help="How many points; at least 100.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Chooses the random draw.")
@overwrite_option
@json_option
def sample(mask: str, output: Path, count: int, seed: int, overwrite: bool, as_json: bool) -> None:
    """Draw random points from each class of MASK, or of a class map, to label.

    The points are shuffled and do not show the map's answer. Label them with `geochange review MASK --samples`, or
    fill in their reference column in a GIS or a spreadsheet. Then pass them to `geochange assess --samples`.

    \b
    Example:
      geochange sample change.tif -n 600 -o points.csv
    """
    from geochange.workflow.sample import draw_sample

    drawn = draw_sample(mask, output, count=count, seed=seed, overwrite=overwrite)
    *others, last = names = [*list(drawn.points)[1:], "unchanged"]
    shares = ", ".join(f"{drawn.points[name]:,} on {name} ground" for name in names if drawn.points[name])
    lines = [
        f"Wrote {sum(drawn.points.values()):,} points to {output}: {shares}.",
        f"Write {', '.join(others)} or {last} in the reference column, "
        "then pass the file to `geochange assess --samples`.",
    ]
    _say(asdict(drawn), lines, as_json)


@click.command()
@click.argument("mask")
@click.option("--reference", metavar="MAP", help="The true change: a raster of 0 and 1 (or 255), or polygons.")
@click.option("--samples", type=_FILE, help="Labelled points from `geochange sample`: .csv or .gpkg.")
@click.option("-o", "--output", type=_FILE, help="With --reference: write a map of hits, misses and false alarms.")
@click.option("--skip-unlabelled", is_flag=True, help="With --samples: leave out points that have no label.")
@overwrite_option
@json_option
def assess(
    mask: str,
    reference: str | None,
    samples: Path | None,
    output: Path | None,
    skip_unlabelled: bool,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Measure the accuracy of MASK or a class map, and each area with its interval.

    \b
    Examples:
      geochange assess change.tif --samples points.csv
      geochange assess change.tif --reference perimeter.gpkg -o errors.tif
    """
    from geochange.workflow.assess import compare_with_reference, estimate_from_samples

    if reference and not (samples or skip_unlabelled):
        comparison = compare_with_reference(mask, reference, output=output, overwrite=overwrite)
        _say(comparison.as_dict(), _comparison_lines(comparison), as_json)
    elif samples and not (reference or output):
        survey = estimate_from_samples(mask, samples, skip_unlabelled=skip_unlabelled)
        _say(survey.as_dict(), _survey_lines(survey), as_json)
    else:
        raise click.UsageError("Give either --reference MAP [-o ERRORS.tif] or --samples POINTS [--skip-unlabelled].")


def _say(result: dict[str, Any], lines: list[str], as_json: bool) -> None:
    if as_json:
        display.show_json(result)
    else:
        display.say(*lines)
    for note in result["notes"]:
        display.say(f"Note: {note}", err=True)


def _comparison_lines(comparison: Comparison) -> list[str]:
    from geochange.workflow.assess import OUTCOME_KEY

    counts, names = comparison.agreement, ("Kappa", "Overall accuracy", "Precision", "Recall", "F1", "IoU")
    scores = ("undefined" if score is None else f"{score:.3f}" for score in counts.scores().values())
    table = [[counts.true_negative, counts.false_negative], [counts.false_positive, counts.true_positive]]
    wrote = ["", f"Wrote {comparison.output}: {OUTCOME_KEY}."] if comparison.output else []
    return [
        *(f"{name:<18}{score}" for name, score in zip(names, scores, strict=True)),
        *_table("Pixels", table),
        *wrote,
    ]


def _survey_lines(survey: Survey) -> list[str]:
    from geochange.core.accuracy import CLASSES
    from geochange.workflow.survey_words import Sizes

    area, found = survey.changed_area, survey.estimates
    size_of = Sizes(survey)
    unit = size_of.unit

    def row(name: str, *estimates: Estimate | None) -> str:
        cells = (f"{one.value:.1%} ± {one.ci95:.1%}" if one else "undefined" for one in estimates)
        return name.ljust(22) + "".join(cell.rjust(20) for cell in cells)

    head = [
        f"Changed area: {size_of(area.value, area.ci95)} {unit} (95% interval). "
        f"The mask shows {size_of(survey.mapped_area)} {unit}.",
        f"Overall accuracy: {found.overall.value:.1%} ± {found.overall.ci95:.1%}",
        "",
    ]
    if survey.names != CLASSES:
        lines = ["Class".ljust(22) + "".join(title.rjust(20) for title in (f"Area in {unit}", *_BY_CLASS))]
        for place, name in enumerate(survey.names):
            own, mapped = survey.area_of(found.shares[place]), survey.mapped_areas[place]
            sizes = size_of(own.value, own.ci95).rjust(20) + size_of(mapped).rjust(20)
            lines += [row(name.ljust(22) + sizes, found.users[place], found.producers[place])] * bool(
                own.value or mapped
            )
        return [*head, *lines]
    return [
        *head,
        f"{'unchanged':>42}{'changed':>20}",
        row("User's accuracy", *found.users),
        row("Producer's accuracy", *found.producers),
        *_table("Points", survey.counts),
    ]


def _table(title: str, counts: list[list[int]]) -> list[str]:
    rows = zip(("Mapped unchanged", "Mapped changed"), counts, strict=True)
    header = f"{title:<22}{'truly unchanged':>20}{'truly changed':>20}"
    return ["", header, *(f"{name:<22}{first:>20,}{second:>20,}" for name, (first, second) in rows)]
