"""Reads YAML into lists, mappings that know their lines, and text.

Every scalar stays text, so that 007 and 2024-01-01 are good names. The schema knows which keys hold numbers.
"""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from geochange.config.settings import EMPTY, NAME, Keys

MAX_DEPTH = 16
MAX_VALUES = 100_000  # counting each use of an alias in full

# Braces are YAML syntax, yet people type {name} unquoted anywhere. It is parsed as this private-use character.
_NAME_MARK = "\ue000"


class YamlFault(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def parse_yaml(text: str) -> Any:
    """The one document in the text, or None if there is none. Raises YamlFault."""
    text = text.replace(NAME, _NAME_MARK).replace(":\N{NO-BREAK SPACE}", ": ")  # as pasted from a web page
    try:
        return _Builder(YAML(typ="safe", pure=True).parse(text)).document()
    except MarkedYAMLError as error:
        # An unclosed bracket or quote is noticed only later, often at the end of the file.
        unclosed = error.context_mark and any(word in str(error.context) for word in ("flow", "quoted", "simple key"))
        mark = error.context_mark if unclosed else error.problem_mark
        raise YamlFault(mark.line + 1, f"this is not valid YAML: {error.problem}. {_advice(error)}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlFault(line, "this line holds a control character. Remove it.") from None
    except (AssertionError, ValueError, OverflowError) as error:  # from a bad %YAML version or \U escape
        raise YamlFault(1, f"this is not valid YAML: {error}.") from None


def _advice(error: MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "Use spaces, not tabs."
    if "escape" in str(error.problem) or "double-quoted" in str(error.context):
        return "Write a path with / or in single quotes."
    return "Check the indentation and brackets, and quote text that holds ': '."


def _line(event: events.Event) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    """Builds values from the parser's events, so that a limit stops the parsing at once."""

    def __init__(self, stream: Iterator[events.Event]) -> None:
        self._stream = stream
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0

    def document(self) -> Any:
        found = None
        for event in self._stream:
            if isinstance(event, events.NodeEvent) and (value := self._value(event, 0)) is not None:
                if found is not None:
                    raise YamlFault(_line(event), "a second document starts here. Remove the --- above it.")
                found = value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlFault(_line(event), f"*{event.anchor} names no earlier anchor. Quote it if it is text.")
            value, size = self._anchors[event.anchor]
            self._add(size, event)
            return value
        if depth > MAX_DEPTH:
            raise YamlFault(_line(event), f"the nesting is over the limit of {MAX_DEPTH} levels.")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise YamlFault(_line(event), "a pipeline has no YAML tags. Remove the tag, or quote text starting with !.")
        start = self._count
        self._add(1, event)
        if isinstance(event, events.ScalarEvent):
            value = None if not event.style and event.value in EMPTY else event.value.replace(_NAME_MARK, NAME)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(_line(event), depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - start
        return value

    def _add(self, size: int, event: events.Event) -> None:
        self._count += size
        if self._count > MAX_VALUES:
            raise YamlFault(_line(event), f"the file and its aliases are over the limit of {MAX_VALUES:,} values.")

    def _children(self) -> Iterator[events.Event]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _mapping(self, line: int, depth: int) -> Keys:
        keys = Keys(line)
        for event in self._children():
            key = self._value(event, depth)
            if not isinstance(key, str):
                raise YamlFault(_line(event), "a key must be a word.")
            if key in keys:
                raise YamlFault(_line(event), f"'{key}' is repeated from line {keys.lines[key]}. Remove one.")
            keys[key], keys.lines[key] = self._value(next(self._stream), depth), _line(event)
        merged = keys.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, Keys):
                raise YamlFault(keys.lines["<<"], "<< takes the alias of a group of keys.")
            for key in other:
                if key not in keys:
                    keys[key], keys.lines[key] = other[key], other.lines[key]
        return keys
