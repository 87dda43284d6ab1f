"""Unsupervised change detection for pairs of satellite images.

import geochange

result = geochange.detect("2023.tif", "2024.tif")
result.write("change.tif")
"""

import importlib
from typing import TYPE_CHECKING, Any

from geochange.errors import ClusterError, GeochangeError, InputError, OutputError, PipelineError
from geochange.version import VERSION

if TYPE_CHECKING:
    from geochange.workflow.library import (
        Detection,
        Failure,
        MixtureFit,
        Summary,
        detect,
        fit_mixture,
        monitor,
        open_pair,
        run,
    )

__version__ = VERSION
__all__ = [
    "ClusterError",
    "Detection",
    "Failure",
    "GeochangeError",
    "InputError",
    "MixtureFit",
    "OutputError",
    "PipelineError",
    "Summary",
    "detect",
    "fit_mixture",
    "monitor",
    "open_pair",
    "run",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts, and can be interrupted, before numpy and GDAL load.
    if name in __all__:
        return getattr(importlib.import_module("geochange.workflow.library"), name)
    raise AttributeError(f"module 'geochange' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
