"""The polygons of a vector file, each with its fields, and their place on a grid."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.features import rasterize

from geochange.config.secrets import redact
from geochange.core.pixels import Flags
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.sources.aliases import alias
from geochange.sources.gdal import applied
from geochange.sources.vectors import LAYER, vector_in

Shapes = NDArray[np.object_]

# Round coordinates often run through pixel centres. Moved by this much, each such pixel lies on one side alone.
_NUDGE = np.array([1.0e-6, 1.7e-6])


@dataclass(frozen=True, eq=False)
class Features:
    """`polygons` are single and valid; `owners` gives the row of `fields` of each. `crs` is WKT."""

    label: str
    polygons: Shapes
    owners: NDArray[np.intp]
    fields: dict[str, NDArray[Any]]
    crs: str | None

    def texts(self, field: str) -> list[str] | None:
        """A field, in any letter case, as it reads in a GIS; empty where it is null. None if there is no such field."""
        found = [name for name in self.fields if name.casefold() == field.casefold()]
        if not found:
            return None
        values = self.fields[field if field in found else found[0]].tolist()
        # A whole number comes as a float if any in its field is null.
        whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
        return ["" if value is None or value != value else str(value).strip() for value in whole]


def refuse_unplaceable(label: str, crs: str | None, grid: Grid, what: str) -> None:
    if (crs is None) != (grid.crs is None):
        lacking = f"{label} has no CRS" if grid.crs else f"The images have no CRS, but {label} has one"
        raise InputError(f"{lacking}, so {what} cannot be placed. Restore the missing CRS (.prj).")


def read_features(name: str, purpose: str, *, with_fields: bool = False) -> Features:
    """`purpose` names the file in errors, such as 'the zones'."""
    import pyogrio
    import pyogrio.raw

    path, _, layer = name.partition(LAYER)
    inner, columns = alias(vector_in(path, layer)), None if with_fields else list[str]()
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [layer] if layer else _area_layers(pyogrio.list_layers(inner))
            if len(layers) > 1:
                names = ", ".join(layers)
                raise InputError(redact(f"{path} has several layers ({names}). Choose one: {path}{LAYER}{layers[0]}"))
            meta, _, shapes, values = pyogrio.raw.read(
                inner, layer=layers[0] if layers else 0, columns=columns, force_2d=True, datetime_as_string=True
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeDecodeError) as error:
        raise InputError(redact(f"Cannot read {purpose} {path}: {error}")) from None
    polygons, owners = polygons_in(shapely.from_wkb([] if shapes is None else shapes, on_invalid="ignore"))
    if not polygons.size:
        raise InputError(f"{redact(path)} holds no polygon, so it cannot give {purpose}. Buffer points or lines.")
    with applied({}):
        crs = str(CRS.from_user_input(meta["crs"]).to_wkt()) if meta["crs"] else None
    return Features(redact(name), polygons, owners, dict(zip(meta["fields"], values, strict=True)), crs)


def _area_layers(layers: np.ndarray) -> list[str]:
    return [name for name, kind in layers if kind and not any(word in kind for word in ("Point", "Line"))]


def polygons_in(shapes: Shapes) -> tuple[Shapes, NDArray[np.intp]]:
    """The valid polygons that `shapes` hold, and the position of the shape that each came from."""
    members, first = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    parts, second = shapely.get_parts(members, return_index=True)
    has_area = shapely.area(parts) > 0
    return parts[has_area], first[second][has_area]


@dataclass(frozen=True, eq=False)
class Placed:
    """Polygons in the pixel coordinates of a grid, each with the number of what it belongs to."""

    polygons: Shapes
    owners: NDArray[np.intp]

    @cached_property
    def _bounds(self) -> NDArray[np.float64]:
        return np.asarray(shapely.bounds(self.polygons).T)

    def where(self, flags: Flags) -> Placed:
        return Placed(self.polygons[flags], self.owners[flags])

    def near(self, window: Window) -> Placed:
        left, top, right, bottom = self._bounds
        return self.where((left < window.right) & (right > window.left) & (top < window.bottom) & (bottom > window.top))

    def frame(self) -> Window:
        left, top, right, bottom = self._bounds
        return Window(int(top.min()) - 1, int(left.min()) - 1, int(bottom.max()) + 1, int(right.max()) + 1)

    def covers(self, window: Window) -> Flags:
        """The pixels whose centre is in any of them."""
        top, left, bottom, right = window.grown(1)
        parts = shapely.clip_by_rect(self.near(window).polygons, left, top, right, bottom)
        parts = parts[~shapely.is_empty(parts)]
        if not parts.size or shapely.area(parts).max() >= window.grown(1).size:
            return np.full(window.shape, bool(parts.size))
        place = Affine.translation(window.left + _NUDGE[0], window.top + _NUDGE[1])
        with applied({}):
            return np.asarray(rasterize(list(parts), window.shape, transform=place, dtype="uint8").view(bool))
