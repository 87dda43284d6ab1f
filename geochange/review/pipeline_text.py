"""Sets one key in the text of a pipeline, and leaves every other character, comments included, as it was."""

import json
from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode

from geochange.config.settings import NAME


def with_key(text: str, path: Sequence[str], value: str | float | None) -> str:
    """`text` is that of a valid pipeline."""
    # What only a pipeline allows is swapped for plain YAML of the same length, so that positions hold.
    plain = text.replace(NAME, "_" * len(NAME)).replace(":\N{NO-BREAK SPACE}", ": ")
    documents = YAML(typ="safe", pure=True).compose_all(plain)
    return _within(text, next(node for node in documents if isinstance(node, MappingNode)), path, value)


def _within(text: str, mapping: Any, path: Sequence[str], value: str | float | None) -> str:
    (name, *rest), entries = path, {key.value: (key, node) for key, node in mapping.value}
    if dotted := entries.get(".".join(path)):
        return _replaced(text, *dotted, _written([], value))
    if name in entries:
        key, node = entries[name]
        is_group = isinstance(node, MappingNode)
        return _within(text, node, rest, value) if is_group else _replaced(text, key, node, _written(rest, value))
    entry = f"{name}: {_written(rest, value)}"
    if mapping.flow_style:
        if text.lstrip().startswith("{"):  # JSON stays JSON
            entry = json.dumps(reduce(lambda inner, key: {key: inner}, reversed(path), cast(Any, value)))[1:-1]
        at = text.index("{", mapping.start_mark.index) + 1
        return f"{text[:at]}{entry}{', ' * bool(mapping.value)}{text[at:]}"
    newline, first = "\r\n" if "\r\n" in text else "\n", mapping.value[0][0].start_mark
    if first.column:
        return f"{text[: first.index]}{entry}{newline}{' ' * first.column}{text[first.index :]}"
    before, after = text[: mapping.end_mark.index], text[mapping.end_mark.index :]
    return f"{before}{newline * (not before.endswith(newline[-1]))}{entry}{newline}{after}"


def _replaced(text: str, key: Any, node: Any, written: str) -> str:
    if node.value == "" and not node.style:  # left empty, so it has no place of its own
        start = end = text.index(":", key.end_mark.index) + 1
        return f"{text[:start]} {written}{text[end:]}"
    start = node.start_mark.index
    return text[:start] + written + text[start + len(text[start : node.end_mark.index].rstrip()) :]


def _written(path: Sequence[str], value: str | float | None) -> str:
    return f"{{{path[0]}: {_written(path[1:], value)}}}" if path else json.dumps(value, ensure_ascii=False)
