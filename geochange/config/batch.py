"""The keys that make a pipeline a batch, and the rules that hold between its pairs."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from geochange.config.locations import absolute_path
from geochange.config.schema import Job, Output
from geochange.config.settings import (
    NAME,
    Keys,
    Origin,
    Setting,
    filled,
    flatten,
    holds_number,
    key_paths,
    last_setting,
)
from geochange.config.table import read_table
from geochange.config.values import ANY_CASE, OutputPath
from geochange.errors import InputError

MAX_PAIRS = 100_000
_BATCH_KEYS = (("pairs",), ("fit",), ("output", "table"))
_ESCAPING_NAME = re.compile(
    r"(^|[/\\])\.{0,2}([/\\]|$)|^~|^\w:[/\\]"
)  # has a part that is empty, . or ..; or is a root
_SHAPE_THE_FIT = ("target", "examples", "sar", "preset", "normalize", "difference", "em")


class BatchOutput(Output):
    __doc__ = Output.__doc__

    table: OutputPath = Field(
        default=None,
        description="A batch's CSV, a row for each pair. The default is PIPELINE_results.csv beside the masks.",
    )


class PipelineKeys(Job):
    """A geochange pipeline: one pair of images, or a batch of them."""

    output: BatchOutput = Field(default_factory=BatchOutput.model_construct, description=Output.__doc__)
    pairs: Any = Field(
        default=None,
        description="A batch: a list of pairs, each with a `name` and the keys that differ, or a CSV of them.",
    )
    fit: Annotated[Literal["separate", "shared"], ANY_CASE] = Field(
        default="separate", description="`shared` fits one mixture to the whole batch, so that tiles have no seams."
    )


def is_batch_key(setting: Setting) -> bool:
    return setting.keys[:2] in _BATCH_KEYS


def pairs_file(pairs: Setting, folder: Path) -> Path | None:
    is_path = isinstance(pairs.value, str | os.PathLike) and "\0" not in str(pairs.value)
    return absolute_path(str(pairs.value), folder) if is_path else None


def read_pairs(pairs: Setting, folder: Path) -> Iterator[tuple[list[Setting], Origin]]:
    """The settings of each pair, and where it starts."""
    entries = _entries(pairs, folder)
    if not 0 < len(entries) <= MAX_PAIRS:
        raise pairs.origin.error(f"pairs: lists {len(entries):,} pairs. Give at least one; the limit is {MAX_PAIRS:,}.")
    for entry, origin in entries:
        settings = filled(flatten(PipelineKeys, entry, origin))
        for setting in settings:
            if is_batch_key(setting) or setting.keys[0] == "compute":
                raise setting.origin.error(f"{'.'.join(setting.keys)}: is for all pairs. Move it to the top level.")
        if not last_setting(settings, "name"):
            raise origin.error("this pair has no name. Give each pair its own.")
        yield settings, origin


def _entries(pairs: Setting, folder: Path) -> Sequence[tuple[Mapping[str, Any], Origin]]:
    if path := pairs_file(pairs, folder):
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            raise pairs.origin.error(f"pairs: there is no file {path}. Give a CSV file or a list.")
        try:
            rows = read_table(path, ["name"], partial(holds_number, PipelineKeys))
        except InputError as error:
            raise Origin().error(str(error)) from None
        spare = [column for row in rows[:1] for column in row.cells if _is_spare(column)]
        if spare:
            logging.getLogger("geochange").warning("%s: these columns are no keys, and were left out: %a", path, spare)
        entries = ({key: cell or None for key, cell in row.cells.items() if key not in spare} for row in rows)
        return [(entry, Origin(str(path), row.line)) for entry, row in zip(entries, rows, strict=True)]
    if not isinstance(pairs.value, list | tuple) or not all(isinstance(e, Mapping | None) for e in pairs.value):
        raise pairs.origin.error("pairs: must be a CSV file, or a list of items like '- {name: a, before: ...}'.")
    return [(e, pairs.origin.at(e.line) if isinstance(e, Keys) else pairs.origin) for e in pairs.value if e is not None]


def _is_spare(column: str) -> bool:
    """Whether a column is the table's own, such as remarks. One that may be meant as a key is left to be refused."""
    keys = {"_".join(keys[start:]) for keys in key_paths(PipelineKeys) for start in (0, -1)}
    word = re.sub(r"\W+", "_", column).strip("_")
    alike = [key for key in keys if key[:1] == word[:1]]
    is_near = (
        get_close_matches(word, keys, 1, 0.8)
        or get_close_matches(word, alike, 1, 0.75)
        or any(key.startswith(f"{word}_") for key in keys)
    )
    return not (is_near or word.partition("_")[0] in PipelineKeys.model_fields)


def with_name(settings: Sequence[Setting]) -> list[Setting]:
    """The settings with `{name}` filled in."""
    named = last_setting(settings, "name")
    name = named.value if named else None
    if named and re.search(r"[\x00-\x1f]", str(name)):
        raise named.origin.error(f"name: {name!r} holds a line break or control character. Remove it.")
    if named and _ESCAPING_NAME.search(str(name)):
        raise named.origin.error(f"name: {name!r} would lead out of its folder. Use a plain name, such as north.")

    def fill(value: Any, setting: Setting) -> Any:
        if isinstance(value, Mapping) and setting.keys[-1] == "bands":
            return {key: fill(file, setting) if isinstance(file, str) else file for key, file in value.items()}
        if setting.keys[-1] in ("exclude", "path", "scenes") and isinstance(value, list | tuple):
            return [fill(entry, setting) for entry in value]
        if setting.keys[-1] in ("exclude", "path", "scenes") and isinstance(value, Mapping):
            return {key: fill(part, setting) for key, part in value.items()}
        if not isinstance(value, str | Path) or NAME not in str(value) or setting is named:
            return value
        if name is None:
            raise setting.origin.error(
                f"{'.'.join(setting.keys)}: uses {NAME}, but there is no name. Add pairs or name."
            )
        return str(value).replace(NAME, str(name))

    return [Setting(setting.keys, fill(setting.value, setting), setting.origin) for setting in settings]


def default_table(shared: Sequence[Setting], jobs: Sequence[Job], files: Sequence[Path], folder: Path) -> Path:
    """A path beside the masks that stays put when pairs are added, and is none of the files read."""
    mask = last_setting(shared, "output", "mask")
    folders = {job.output.mask.parent for job in jobs if job.output.mask}
    if mask and NAME in str(mask.value):
        folder = absolute_path(str(mask.value).partition(NAME)[0] + "_", folder).parent
    elif len(folders) == 1:
        folder = folders.pop()
    table = folder / f"{files[0].stem if files else 'pairs'}_results.csv"
    while place_of(table) in map(place_of, files):
        table = table.with_stem(f"{table.stem}_results")
    return table


def place_of(path: Path) -> str:
    """Equal for paths that are one file on some system: through links, or in other letter case."""
    return os.path.realpath(path).casefold()


def check_shared_fit(jobs: Sequence[Job], origins: Sequence[Origin]) -> None:
    for job, origin in zip(jobs, origins, strict=True):
        for key in _SHAPE_THE_FIT:
            if getattr(job, key) != getattr(jobs[0], key):
                raise origin.error(
                    f"'{job.name}' and '{jobs[0].name}' differ in {key}, so they cannot share a fit. "
                    f"Set {key} at the top level only, or use fit: separate."
                )
