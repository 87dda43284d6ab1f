"""Outcomes, plans and errors, for a person or as JSON."""

from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from geochange.config.secrets import redact
from geochange.errors import OutputError

if TYPE_CHECKING:
    from geochange.results import Failure, Summary

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MOST_BANDS = 16
_MOST_NAMES = 5


def say(*lines: str, err: bool = False) -> None:
    """Names come from files, and must not reach the terminal as escape codes."""
    emit(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], "\n".join(lines)) + "\n", err=err)


def emit(text: str, err: bool = False) -> None:
    """A reader that has gone, as after `| head`, changes neither the job nor its exit status."""
    stream = sys.stderr if err else sys.stdout
    if stream is None:
        return
    try:
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python tries again on its way out
        if not (err or isinstance(error, BrokenPipeError)):
            raise OutputError(f"Cannot write to standard output: {error.strerror}. Send it elsewhere.") from None


def show_json(value: Mapping[str, Any]) -> None:
    emit(json.dumps(value) + "\n")


def show_error(message: str, usage: click.Context | None = None) -> None:
    hint = [f"Try '{usage.command_path} --help'."] if usage and not message.startswith("Usage:") else []
    if "unexpected extra argument" in message:
        hint.insert(0, "If the shell has expanded a pattern, put it in quotes: 'june/*.tif'.")
    say(redact(message), *hint, err=True)
    if "--json" in sys.argv:
        with suppress(OutputError):
            show_json({"status": "failed", "error": redact(message)})


def show_outcome(outcome: Summary | list[Summary | Failure], table: Path | None, as_json: bool, quiet: bool) -> int:
    """The exit status."""
    if not isinstance(outcome, list):
        if as_json:
            show_json(outcome.as_dict())
        elif not quiet:
            say(*_summary(outcome))
        return 0
    for pair in outcome:
        if pair.status == "failed":
            say(f"{pair.name} failed: {pair.error}", err=True)
        elif not (as_json or quiet):
            say(f"{pair.name}: {pair.statement}" + (" (up to date)" if pair.status == "up_to_date" else ""))
    if not (as_json or quiet) and (notes := list(_batch_notes(outcome))):
        say(*notes)
    counts = Counter(pair.status.replace("_", " ") for pair in outcome)
    if as_json:
        show_json({"pairs": [pair.as_dict() for pair in outcome], "table": table and str(table)})
    elif not quiet:
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        say(f"Pairs: {tally}. Table: {_short(table)}")
    return int("failed" in counts)


def _batch_notes(outcome: list[Summary | Failure]) -> Iterable[str]:
    """Each note once, with the pairs that it is about."""
    names: dict[str, list[str]] = {}
    for pair in outcome:
        for note in () if pair.status == "failed" else pair.notes:
            names.setdefault(note, []).append(str(pair.name))
    for note, pairs in names.items():
        more = f" and {len(pairs) - _MOST_NAMES:,} more" if len(pairs) > _MOST_NAMES else ""
        yield _row("note", f"{', '.join(pairs[:_MOST_NAMES])}{more}: {note}")


def _summary(summary: Summary) -> Iterable[str]:
    yield summary.statement
    if len(summary.classes) > 1 and (told := [one for one in summary.classes if one["pixels"]]):
        yield _row("classes", ", ".join(f"{one['name']} {summary.size_of(one)}" for one in told))
    yield _row("why", summary.reason)
    yield _row("method", summary.method)
    yield _row("bands", _listed(summary.bands))
    if (cut := summary.given_delta) is not None:
        yield _row("threshold", f"delta {'below' if cut < 0 else 'above'} {cut:.6g} (given)")
    elif summary.threshold is not None:
        origin = "given" if summary.overruled else "fitted"
        yield _row("threshold", f"{summary.threshold:.6g} ({origin}); class separation {summary.separation:.3g}")
    if unseen := [f"{count:,} {cause.replace('_', ' ')}" for cause, count in summary.unseen_by_cause.items() if count]:
        yield _row("not seen", f"{', '.join(unseen)} pixels")
    if summary.outside_images:
        yield _row("outside", f"{summary.outside_images:,} pixels outside both images")
    if shift := summary.shift:
        found = f"{shift['rows']:+z.1f} rows, {shift['cols']:+z.1f} columns; {shift['agreement']:.0%} of windows agree"
        yield _row("shift", found if shift["agreement"] else "not measurable")
    yield from (_row("note", note) for note in summary.notes)
    yield "Up to date, so nothing was written:" if summary.status == "up_to_date" else "Outputs:"
    yield from (_row(key, _short(path)) for key, path in summary.outputs.items())


def show_plans(plans: list[dict[str, Any]], batch: bool, as_json: bool) -> int:
    """The exit status."""
    for plan in plans:
        if plan["status"] == "failed":
            say(f"{plan['name']} would fail: {plan['error']}", err=True)
        elif not as_json:
            say(*_plan(plan))
    if as_json:
        show_json({"pairs": plans} if batch else plans[0])
    return int(any(plan["status"] == "failed" for plan in plans))


def _plan(plan: Mapping[str, Any]) -> Iterable[str]:
    grid = plan["grid"]
    yield f"{plan['name'] or 'The pipeline'} is {plan['status'].replace('_', ' ')}."
    yield _row("method", plan["method"])
    place = f" of {grid['pixel_size']:.6g} in {grid['crs'][:70]}" if grid["crs"] else ""
    yield _row("grid", f"{grid['width']:,} x {grid['height']:,} pixels{place}")
    if len(plan["overlap"]) > 1:
        yield _row("overlap", ", ".join(f"{100 * share:.3g}% of {role}" for role, share in plan["overlap"].items()))
    for role, date in plan["inputs"].items():
        yield _row(role, date["source"])
        if len(scenes := plan["scenes"][role]) > 1:
            yield from (_row("", f"{scene['date'] or 'no date':12}{_short(scene['path'])}") for scene in scenes)
        for band in date["bands"][:_MOST_BANDS]:
            where = f"band {band['number']}" if band["file"] == date["source"] else Path(band["file"]).name
            tags = f"nodata {band['nodata'] or 'none'}, scale {band['scale']:g}, offset {band['offset']:g}"
            yield _row("", f"{band['name'] or '(no name)'}: {where}, {band['dtype']}, {tags}")
        if len(date["bands"]) > _MOST_BANDS:
            yield _row("", f"and {len(date['bands']) - _MOST_BANDS} more bands")
    if size := plan["download_bytes"]:
        yield _row(
            "download", f"up to about {size / 1e9:,.1f} GB" if size >= 1e9 else f"up to about {size / 1e6:.3g} MB"
        )
    yield from (_row("note", note) for note in plan["notes"])
    for key, path in plan["outputs"].items():
        yield _row(key, _short(path) + (" (exists: needs --overwrite)" if path in plan["would_replace"] else ""))
    yield _row("waits for", f"pixels, to find {', '.join(plan['waits_for_pixels'])}")


def _row(label: str, text: str) -> str:
    return f"  {label:12}{text}"


def _listed(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= _MOST_BANDS else f"{len(names)} bands"


def _short(path: str | Path | None) -> str:
    return str(path).removeprefix(f"{Path.cwd()}{os.sep}")
