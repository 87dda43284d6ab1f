"""Every raster that a job can give, as one declaration each. Files, lazy arrays and checks of room all follow it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from geochange.core.classing import MapClass
from geochange.core.pixels import NODATA
from geochange.grid import Grid
from geochange.outputs.cog import CogWriter
from geochange.outputs.styles import CHANGE, Legend
from geochange.outputs.tiff import Packer


@dataclass(frozen=True)
class Layer:
    """A key of `output`, whose values are the attribute of that name of a `Classified` block.

    `band` names its one band. Without it there is one for each band that is compared. A layer that `reads_scenes`
    needs their pixels, and not only the difference image.
    """

    dtype: str
    nodata: float
    band: str | None
    legend: Legend | None = None
    reads_scenes: bool = False
    is_noisy: bool = False  # down to its last bits, which decides its compression

    def writer(self, draft: Path, grid: Grid, bands: Sequence[str], shown_as: Path) -> CogWriter:
        colours = self.legend.colours if self.legend else None
        packer = Packer(self.dtype, len(bands), self.nodata, self.is_noisy)
        return CogWriter(draft, grid, packer, bands=bands, colours=colours, shown_as=shown_as)


LAYERS = {
    "mask": Layer("uint8", NODATA, "change", legend=CHANGE),
    "classes": Layer("uint8", NODATA, "class", legend=CHANGE),  # each job has its own legend: see `layer_of`
    "date": Layer("int32", -1, "date", reads_scenes=True),
    "difference": Layer("float32", math.nan, "difference"),
    "probability": Layer("float32", math.nan, "probability"),
    "delta": Layer("float32", math.nan, None, reads_scenes=True, is_noisy=True),
}
NO_DATES = "A date of change needs a series. Use monitor, with scenes and since, or leave out output.date."


def layer_of(key: str, classes: Sequence[MapClass]) -> Layer:
    return replace(LAYERS[key], legend=Legend.of(classes)) if key == "classes" else LAYERS[key]


def reads_scenes(names: Iterable[str]) -> bool:
    return any(LAYERS[name].reads_scenes for name in names if name in LAYERS)
