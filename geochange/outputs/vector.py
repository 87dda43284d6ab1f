"""One vector layer, written in batches to a GeoPackage and read back before it is trusted."""

from __future__ import annotations

import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from geochange.errors import OutputError
from geochange.outputs.refusals import writing_through_gdal

GEOPACKAGE, GEOJSON = (".gpkg",), (".geojson", ".json")
POLYGON_LAYER = "change"


class LayerWriter:
    """Writes the layer `name` to `path`. Any other layers that are there stay."""

    def __init__(self, path: Path, name: str, kind: str, crs: str | None, *, shown_as: Path) -> None:
        self._path, self._name, self._kind, self._crs, self._shown_as = path.absolute(), name, kind, crs, shown_as
        self._count: int | None = None

    def append(self, shapes: NDArray[Any], fields: Mapping[str, NDArray[Any]]) -> None:
        """Add shapely geometries. An empty batch is enough to make the layer."""
        import pyogrio.raw
        import shapely

        with self._writing():
            if self._count is None and self._path.exists():
                self._refuse_foreign_layer(fields)
            pyogrio.raw.write(
                str(self._path),
                shapely.to_wkb(shapes),
                list(fields.values()),
                list(fields),
                layer=self._name,
                driver="GPKG",
                geometry_type=self._kind,
                promote_to_multi=self._kind.startswith("Multi"),
                crs=self._crs,
                append=self._count is not None,
                dataset_options={"VERSION": "1.2"},  # older GIS programs warn about later versions
            )
        self._count = (self._count or 0) + len(shapes)

    def finish(self) -> None:
        with self._writing():
            if not self._package_is_whole():
                raise OSError("the file does not read back as it was written")

    def _refuse_foreign_layer(self, fields: Mapping[str, object]) -> None:
        """A layer of this name is the user's own if it lacks our first fields, or has other capitals."""
        with closing(sqlite3.connect(self._path)) as package:
            for (name,) in package.execute("SELECT name FROM sqlite_master WHERE lower(name) = ?", [self._name]):
                columns = {column for (column,) in package.execute("SELECT name FROM pragma_table_info(?)", [name])}
                if name != self._name or not columns >= set(list(fields)[:2]):
                    raise OutputError(
                        f"{self._shown_as} has a layer named {name} that geochange did not write. "
                        "Rename that layer, or choose another file."
                    )

    def _package_is_whole(self) -> bool:
        """On a full disk GDAL can write every feature and silently leave out the spatial index."""
        tables = [self._name, f"rtree_{self._name}_geom_rowid"]
        with closing(sqlite3.connect(self._path)) as package:
            counts = {package.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}
            return counts == {self._count} and package.execute("PRAGMA quick_check").fetchone() == ("ok",)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        # A missing CRS is meant, and failures are found by reading back.
        with writing_through_gdal(self._shown_as, sqlite3.Error), warnings.catch_warnings(action="ignore"):
            yield
