"""The tag in which a class map carries its own legend, so that it needs no sidecar to be assessed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from geochange.core.classing import MapClass
from geochange.core.pixels import NODATA, UNCHANGED

_KEY = "GEOCHANGE_CLASSES"


def class_tag(classes: Sequence[MapClass]) -> dict[str, str]:
    return {_KEY: json.dumps([asdict(one) for one in classes])}


def tagged_classes(tags: Mapping[str, str]) -> list[MapClass]:
    """Empty for any raster but a class map that geochange wrote."""
    try:
        classes = [MapClass(**one) for one in json.loads(tags[_KEY])]
        return [one for one in classes if UNCHANGED < one.value < NODATA]
    except (KeyError, TypeError, ValueError):
        return []
