"""Settings from a file, a table, flags and --set, as one flat list in which each remembers where it was typed."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError

from geochange.config.numbers import NumberStyle
from geochange.config.secrets import redact
from geochange.config.section import Section
from geochange.config.values import suggest
from geochange.errors import PipelineError

NAME = "{name}"
EMPTY = ("", "~", "null", "Null", "NULL")
_LONGEST_MESSAGE = 1000

KeyPath = tuple[str, ...]
SomeSection = TypeVar("SomeSection", bound=Section)


class Keys(dict[str, Any]):
    """A mapping from a file, with its own line and that of each key."""

    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}


@dataclass(frozen=True)
class Origin:
    """Where something was typed. Flags and keywords have no source."""

    source: str = ""
    line: int | None = None

    def at(self, line: int) -> "Origin":
        return self if self.line is None else Origin(self.source, line)

    def error(self, problem: str) -> PipelineError:
        message = redact(f"{self}: {problem}" if self.source else problem)
        return PipelineError(message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + " ...")

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


@dataclass(frozen=True)
class Setting:
    """One value for one key. None puts the key back to its default."""

    keys: KeyPath
    value: Any
    origin: Origin


@cache
def subsection(section: type[Section], key: str) -> type[Section] | None:
    """The section that a key holds, if it holds one. A list of sections is one value."""
    kinds = [section.model_fields[key].annotation]
    for kind in kinds:
        if isinstance(kind, type) and issubclass(kind, Section):
            return kind
        kinds.extend(() if get_origin(kind) is tuple else get_args(kind))
    return None


@cache
def holds_number(section: type[Section], dotted: str) -> bool:
    """Whether a key takes one number. In a list of them, a comma parts the items."""
    key, _, rest = dotted.partition(".")
    if key not in section.model_fields:
        return False
    if rest:
        return (inner := subsection(section, key)) is not None and holds_number(inner, rest)
    kinds = [section.model_fields[key].annotation]
    for kind in kinds:
        kinds.extend(get_args(kind))
    return bool({int, float} & {kind for kind in kinds if isinstance(kind, type)}) and not any(
        kind is str or get_origin(kind) in (tuple, list, dict) for kind in kinds
    )


def key_paths(section: type[Section]) -> Iterator[KeyPath]:
    """Every key under a section."""
    for key in section.model_fields:
        yield (key,)
        if inner := subsection(section, key):
            yield from ((key, *rest) for rest in key_paths(inner))


def flatten(section: type[Section], given: Mapping[str, Any], origin: Origin, above: KeyPath = ()) -> list[Setting]:
    """The settings in a mapping whose keys may be dotted, with shorthands spelt out. Unknown keys are errors."""
    settings = []
    for dotted, value in given.items():
        here = origin.at(given.lines[dotted]) if isinstance(given, Keys) else origin
        key, _, rest = str(dotted).partition(".")
        keys = (*above, key)
        if key not in section.model_fields:
            raise here.error(f"unknown key '{'.'.join(keys)}'. {_advice_on_key(section, key, above)}")
        if inner := subsection(section, key):
            value = {rest: value} if rest else dict(value) if isinstance(value, Section) else inner.spell_out(value)
        elif rest and key == "bands":
            keys = (*keys, rest)
        elif rest:
            raise here.error(f"'{'.'.join(keys)}' holds a value, so it has no key '{rest}'.")
        if isinstance(value, str) and holds_number(section, key):
            try:
                value = NumberStyle().plain(value)
            except ValueError as cause:
                raise here.error(f"{'.'.join(keys)}: {cause}.") from None
        if inner and isinstance(value, Mapping):
            settings += flatten(inner, value, here, keys)
        else:
            settings.append(Setting(keys, value, here))
    return settings


def _advice_on_key(section: type[Section], key: str, above: KeyPath) -> str:
    deeper = [".".join((*above, *keys)) for keys in key_paths(section) if keys[-1] == key]
    return f"Did you mean {' or '.join(deeper[:3])}?" if deeper else suggest(key, section.model_fields)


def filled(settings: Iterable[Setting]) -> list[Setting]:
    """The settings of one file or row, without the empty ones. `em.tol` beside `em: {tol: ...}` is a repeat."""
    seen: dict[KeyPath, Setting] = {}
    for setting in settings:
        if setting.value is not None and seen.setdefault(setting.keys, setting) is not setting:
            raise setting.origin.error(f"'{'.'.join(setting.keys)}' is repeated. Remove one.")
    return list(seen.values())


def last_setting(settings: Sequence[Setting], *keys: str) -> Setting | None:
    """The setting that has the last word on a key or on anything under it."""
    return next((setting for setting in reversed(settings) if setting.keys[: len(keys)] == keys), None)


def validate(section: type[SomeSection], settings: Sequence[Setting], folder: Path, origin: Origin) -> SomeSection:
    """The section that the settings make, later ones winning. `origin` takes the blame when no setting does."""
    tree: dict[str, Any] = {}
    for setting in settings:
        branch = tree
        for key in setting.keys[:-1]:
            branch[key] = dict(branch[key]) if isinstance(branch.get(key), Mapping) else {}
            branch = branch[key]
        if setting.value is None:
            branch.pop(setting.keys[-1], None)
        else:
            branch[setting.keys[-1]] = setting.value
    try:
        return section.model_validate(tree, context={"folder": folder})
    except ValidationError as error:
        keys, problem = _explain(section, error)
    # A date's bands may have come from the top level.
    suspects = [keys, *([("bands",)] if "bands" in keys else []), *(keys[:n] for n in range(len(keys) - 1, 0, -1))]
    blamed = next(filter(None, (last_setting(settings, *suspect) for suspect in suspects)), None)
    raise (blamed.origin if blamed else origin).error(f"{'.'.join(keys)}: {problem}")


def _explain(section: type[Section], error: ValidationError) -> tuple[KeyPath, str]:
    """The key and the sentence for pydantic's first finding."""
    finding = error.errors()[0]
    location = [str(part) for part in finding["loc"]]
    if finding["type"] == "value_error":
        problem = str(finding["ctx"]["error"])
        if named := re.match(r"(\w+): ", problem):  # a check of a whole section names the key at fault
            location, problem = [*location, named[1]], problem[named.end() :]
    elif finding["type"] == "missing":
        problem = f"needs a {location[-1]}" if location[-2:-1] and location[-2].isdecimal() else "is required"
    elif finding["type"] == "extra_forbidden":  # in an item of a list, which `flatten` does not enter
        problem = f"unknown key '{location[-1]}'"
    else:
        expected = finding["msg"].removeprefix("Input ").partition(", unable")[0]
        if finding["type"] == "model_type":
            expected = "should hold keys, written as key: value"
        found = finding["input"]
        problem = f"{expected}, not {repr(found) if isinstance(found, str) else reprlib.repr(found)}"
    keys: list[str] = []
    inner: type[Section] | None = section
    for part in location:  # it also holds list positions and the members of unions
        if inner and part in inner.model_fields:
            keys.append(part)
            inner = subsection(inner, part)
    return tuple(keys), problem if problem.endswith((".", "?")) else problem + "."
