"""One vector layer, written in batches to a GeoPackage or GeoJSON file and read back before it is trusted."""

from __future__ import annotations

import os
import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from geochange.outputs.refusals import lost_in_writing

GEOPACKAGE, GEOJSON = (".gpkg",), (".geojson", ".json")


class LayerWriter:
    """Writes the layer `name` to `path`, whose suffix chooses the format. GeoJSON is reprojected to WGS 84."""

    def __init__(self, path: Path, name: str, kind: str, crs: str | None, *, shown_as: Path) -> None:
        self._path, self._name, self._kind, self._crs, self._shown_as = path.absolute(), name, kind, crs, shown_as
        self.in_degrees = path.suffix.lower() in GEOJSON
        # GeoJSON cannot be added to in batches, so it is converted from a GeoPackage at the end.
        self._package = self._path.with_name(f".{path.stem}.gpkg") if self.in_degrees else self._path
        self._count: int | None = None

    def append(self, shapes: NDArray[Any], fields: Mapping[str, NDArray[Any]]) -> None:
        """Add shapely geometries. An empty batch is enough to make the layer."""
        import pyogrio.raw
        import shapely

        with self._writing():
            pyogrio.raw.write(
                str(self._package),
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
                layer_options={"SPATIAL_INDEX": "NO" if self.in_degrees else "YES"},
            )
        self._count = (self._count or 0) + len(shapes)

    def finish(self) -> None:
        with self._writing():
            whole = self._package_is_whole()
            if whole and self.in_degrees:
                self._convert()
                whole = self._geojson_is_whole()
            if not whole:
                raise OSError("the file does not read back as it was written")

    def discard_scratch(self) -> None:
        if self.in_degrees:
            self._package.unlink(missing_ok=True)

    def _package_is_whole(self) -> bool:
        """On a full disk GDAL can write every feature and silently leave out the spatial index."""
        tables = [self._name] if self.in_degrees else [self._name, f"rtree_{self._name}_geom_rowid"]
        with closing(sqlite3.connect(self._package)) as package:
            counts = {package.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}
            return counts == {self._count} and package.execute("PRAGMA quick_check").fetchone() == ("ok",)

    def _convert(self) -> None:
        import pyogrio.raw

        with pyogrio.raw.open_arrow(str(self._package), batch_size=2000, use_pyarrow=False) as (meta, batches):
            pyogrio.raw.write_arrow(
                batches,
                str(self._path),
                layer=self._name,
                driver="GeoJSON",
                geometry_name=meta["geometry_name"],
                geometry_type=self._kind,
                crs=self._crs,
                layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": "9"},  # also cuts at the antimeridian
            )

    def _geojson_is_whole(self) -> bool:
        """GDAL writes a feature to a line. Counting lines needs far less time and memory than parsing them."""
        with self._path.open("rb") as file:
            count = sum(b'"Feature"' in line[:30] for line in file)
            file.seek(-8, os.SEEK_END)
            return count == self._count and file.read().split()[-2:] == [b"]", b"}"]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        from pyogrio._err import CPLE_BaseError
        from pyogrio.errors import DataLayerError, DataSourceError

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # a missing CRS is meant, and failures are found by reading back
                yield
        except (OSError, sqlite3.Error, CPLE_BaseError, DataLayerError, DataSourceError) as error:
            raise lost_in_writing(self._shown_as, error) from error
