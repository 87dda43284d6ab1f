"""Reads vector files as they are shared, often as a zipped folder."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.aliases import alias
from geochange.sources.gdal import applied
from geochange.sources.products.files import archive_members, gdal_name

LAYER = "|layername="  # as QGIS writes it
_SUFFIXES = (".shp", ".gpkg", ".geojson", ".fgb", ".kml", ".gml", ".gdb", ".tab")


@dataclass(frozen=True, eq=False)
class Layer:
    """`crs` is WKT, and `numbers` are the features' own. `texts` are one of its `fields`, or None if it lacks that."""

    name: str
    crs: str | None
    numbers: NDArray[np.int64]
    shapes: NDArray[np.object_]
    fields: list[str]
    texts: list[str] | None


class VectorFile:
    """`name` may choose one layer. `purpose` names the file in errors, such as 'the zones'."""

    def __init__(self, name: str, purpose: str) -> None:
        import pyogrio

        path, _, chosen = name.partition(LAYER)
        self.label, self._purpose, self._inner = redact(path), purpose, alias(_vector_in(path, chosen))
        with self._reading():
            # The type of geometry of each layer that has one.
            self.layers = {chosen: "Unknown"} if chosen else {n: k for n, k in pyogrio.list_layers(self._inner) if k}

    def count(self, layer: str, field: str) -> int | None:
        """Its number of features, or None if it lacks that field."""
        import pyogrio

        with self._reading():
            info = pyogrio.read_info(self._inner, layer=layer, force_feature_count=True)
        return int(info["features"]) if field.casefold() in map(str.casefold, info["fields"]) else None

    def read(self, layer: str, field: str = "") -> Layer:
        """Only `field`, in any letter case, is read, so that text in a wrong encoding elsewhere does no harm."""
        import pyogrio.raw
        import shapely

        with self._reading():
            fields = list(pyogrio.read_info(self._inner, layer=layer)["fields"]) if field else []
            wanted = [field] if field in fields else [one for one in fields if one.casefold() == field.casefold()][:1]
            meta, numbers, stored, columns = pyogrio.raw.read(
                self._inner, layer=layer, columns=wanted, return_fids=True, force_2d=True, datetime_as_string=True
            )
        with applied({}):
            crs = str(CRS.from_user_input(meta["crs"]).to_wkt()) if meta["crs"] else None
        shapes = shapely.from_wkb([None] * len(numbers) if stored is None else stored, on_invalid="ignore")
        return Layer(layer, crs, numbers, shapes, fields, list(map(_text, columns[0].tolist())) if wanted else None)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from pyogrio.errors import DataLayerError, DataSourceError

        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (DataSourceError, DataLayerError) as error:
            raise InputError(redact(f"Cannot read {self._purpose} {self.label}: {error}")) from None
        except UnicodeDecodeError:
            raise InputError(
                f"Cannot read {self._purpose} {self.label}: its text is not in the encoding that it declares. "
                "Save it again as UTF-8, or correct a shapefile's .cpg."
            ) from None


def is_vector(name: str) -> bool:
    return Path(redact(name).partition("|")[0]).suffix.lower() in (*_SUFFIXES, ".json", ".zip", ".kmz")


def _text(value: Any) -> str:
    """As it reads in a GIS, and empty if it is null. A whole number comes as a float if any in its field is null."""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _vector_in(name: str, layer: str) -> str:
    """GDAL's name for the one vector file in a zip, at any depth, or for the one named `layer`. Other names stay."""
    if not (name.lower().endswith(".zip") and os.path.isfile(name)):  # noqa: PTH113 (false for any odd name)
        return name
    members = [PurePosixPath(member) for member in archive_members(Path(name))]
    # A geodatabase is a folder. macOS adds a hidden twin of every file.
    found = sorted(
        {path for member in members for path in (member, member.parent) if path.suffix.lower() in _SUFFIXES}
        - {member for member in members if member.name.startswith(".")}
        - {member.parent for member in members if "__MACOSX" in member.parts}
    )
    if all(path.suffix.lower() == ".shp" and len(path.parts) == 1 for path in found):
        return name  # GDAL shows these as the layers of the zip
    chosen = [path for path in found if path.stem == layer] or found
    if len(chosen) > 1:
        listed = "".join(f"\n  {gdal_name(Path(name), path)}" for path in chosen[:12])
        raise InputError(f"{name} holds {len(chosen)} vector files. Give one by its name:{listed}")
    return gdal_name(Path(name), chosen[0])
