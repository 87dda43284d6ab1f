"""From a pipeline file, flags or keywords to validated jobs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from geochange.config import batch
from geochange.config.batch import PipelineKeys
from geochange.config.export import json_schema, to_yaml
from geochange.config.locations import absolute_path
from geochange.config.schema import Job, Pipeline
from geochange.config.settings import EMPTY, NAME, Origin, Setting, filled, flatten, last_setting, validate
from geochange.config.table import read_text
from geochange.errors import InputError

__all__ = ["build_job", "build_pipeline", "json_schema", "load_pipeline", "to_yaml"]

MAX_PIPELINE_BYTES = 2 << 20


def load_pipeline(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Pipeline:
    """The pipeline in a YAML file. `overrides` are `key.path=value`, and win over the file and its pairs."""
    origin = Origin(os.fspath(path), 1)
    file = absolute_path(origin.source, Path.cwd())
    try:
        text = read_text(file, MAX_PIPELINE_BYTES)
    except InputError as error:
        raise Origin().error(str(error).replace(str(file), origin.source, 1)) from None
    given = _parse(text, origin)
    if not isinstance(given, Mapping):
        raise origin.error("a pipeline holds keys such as before, after and output. `geochange init` writes one.")
    return _pipeline(given, overrides, origin, file.parent, (file,))


def build_pipeline(settings: Mapping[str, Any], overrides: Sequence[str] = ()) -> Pipeline:
    """The pipeline that flags describe. Keys may be dotted, and paths start from the working folder."""
    return _pipeline(settings, overrides, Origin(), Path.cwd(), ())


def build_job(settings: Mapping[str, Any]) -> Job:
    """The job that library keywords describe. It needs neither inputs nor outputs."""
    return validate(Job, batch.with_name(filled(flatten(Job, settings, Origin()))), Path.cwd(), Origin())


def _parse(text: str, origin: Origin) -> Any:
    from geochange.config.yaml_text import YamlFault, parse_yaml

    try:
        return parse_yaml(text)
    except YamlFault as fault:
        raise origin.at(fault.line).error(str(fault)) from None


def _override(text: str) -> list[Setting]:
    key, equals, typed = (part.strip() for part in text.partition("="))
    origin = Origin(f"--set {key}")
    if not equals:
        raise origin.error("write key=value, such as --set context.beta=0.")
    value: Any = None if typed in EMPTY else typed
    # Only lists, mappings and quoted text need YAML. All else is taken whole, so a path may hold # or :.
    if typed[:1] + typed[-1:] in ("[]", "{}", "''", '""') and not typed.startswith(NAME):
        value = _parse(typed, origin)
    return flatten(PipelineKeys, {key: value}, origin)


def _pipeline(
    given: Mapping[str, Any], overrides: Sequence[str], origin: Origin, folder: Path, files: tuple[Path, ...]
) -> Pipeline:
    top = filled(flatten(PipelineKeys, given, origin))
    forced = [setting for text in overrides for setting in _override(text)]
    of_batch = [setting for setting in top + forced if batch.is_batch_key(setting)]
    top, forced = ([s for s in settings if not batch.is_batch_key(s)] for settings in (top, forced))
    keys = validate(PipelineKeys, of_batch, folder, origin) if of_batch else None
    pairs, table_setting = last_setting(of_batch, "pairs"), last_setting(of_batch, "output")
    claims = _Claims()

    if keys is None or pairs is None or pairs.value is None:
        if table_setting and keys and keys.output.table:
            raise table_setting.origin.error("output.table: is for a batch. Add pairs, or use output.summary.")
        return Pipeline((_job(top + forced, folder, origin, claims),), files=files)

    own, origins = zip(*batch.read_pairs(pairs, folder), strict=True)
    jobs = tuple(_job(top + pair + forced, folder, at, claims) for pair, at in zip(own, origins, strict=True))
    if keys.fit == "shared":
        batch.check_shared_fit(jobs, origins)
    files += tuple(filter(None, [batch.pairs_file(pairs, folder)]))
    table = keys.output.table or batch.default_table(top + forced, jobs, files, folder)
    claims.path(table, "output.table", (table_setting or pairs).origin)
    return Pipeline(jobs, batch=True, fit=keys.fit, table=table, files=files)


class _Claims:
    """The names and output paths that are taken."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._paths: dict[str, str] = {}

    def name(self, name: str, origin: Origin) -> None:
        if name in self._names:
            raise origin.error(f"two pairs are named '{name}', so they have the same outputs. Rename one.")
        self._names.add(name)

    def path(self, path: Path, owner: str, origin: Origin, fix: str = "Give each its own.") -> None:
        if (first := self._paths.setdefault(batch.place_of(path), owner)) != owner:
            raise origin.error(f"{first} and {owner} have the same output path, {path}. {fix}")


def _job(settings: Sequence[Setting], folder: Path, origin: Origin, claims: _Claims) -> Job:
    def origin_of(*keys: str) -> Origin:
        setting = last_setting(settings, *keys)
        return setting.origin if setting else origin

    job = validate(Job, batch.with_name(settings), folder, origin)
    dates = job.roles
    # One pair of a batch may well override the bands that the file gives for the others.
    is_inherited = job.name is not None and origin_of("bands").line is not None
    if job.bands and not is_inherited and all(last_setting(settings, date, "bands") for date in dates):
        raise origin_of("bands").error(f"bands: has no effect beside {dates[0]}.bands. Choose the bands there.")
    for date in dates:
        source = getattr(job, date)
        if source is None:
            raise origin.error(f"{date}: is required. Give the path of that date's image.")
        if not (source.path or source.scenes or isinstance(source.bands, dict)):
            raise origin_of(date).error(f"{date}: names no file. Add path, or give a file for each band.")
    if job.output.mask is None:
        raise origin_of("output").error("output.mask: is required. Say where to write the change mask.")
    if job.zones and not (job.output.areas or job.output.report):
        raise origin_of("zones").error("zones: has no effect without output.areas or output.report. Add one.")
    if job.name is not None:
        claims.name(job.name, origin)
    for key, path in job.output.paths().items():
        if job.name is None:
            claims.path(path, f"output.{key}", origin_of("output", key))
        else:
            fix = f"Put {NAME} in each path, and keep them apart by more than letter case."
            claims.path(path, f"output.{key} of '{job.name}'", origin_of("output", key), fix)
    return job
