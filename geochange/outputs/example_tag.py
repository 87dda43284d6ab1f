"""The tag that says which pixels of a map were given as examples, so that they are never used to judge it."""

import json
from collections.abc import Iterable, Mapping, Sequence

from geochange.grid import Window

_TAG = "GEOCHANGE_EXAMPLES"


def example_tag(pixels: Iterable[Sequence[int]], frame: Window) -> dict[str, str]:
    """`pixels` are rows and columns of the grid that the map is the window `frame` of."""
    return {_TAG: json.dumps([[row - frame.top, col - frame.left] for row, col in pixels])}


def tagged_examples(tags: Mapping[str, str]) -> set[tuple[int, int]]:
    return {(row, col) for row, col in json.loads(tags.get(_TAG, "[]"))}
