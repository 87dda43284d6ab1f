"""Changed regions as polygons: outlined block by block, and written as soon as each is whole."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import rasterio.features
from affine import Affine
from numpy.typing import NDArray

from geochange.core.pixels import Bytes, Floats
from geochange.core.regions import BlockVerdict, Doubles, kept_labels, sum_by_label
from geochange.cube.grids.areas import PixelAreas, transformed
from geochange.errors import OutputError
from geochange.grid import Grid, Window
from geochange.outputs.vector import GEOJSON, GEOPACKAGE, POLYGON_LAYER, LayerWriter

if TYPE_CHECKING:
    from geochange.outputs.geojson import GeoJsonWriter

_BATCH_VERTICES = 500_000
_LONGEST_EDGE = 32  # pixels; a straight line on the grid is a curve in degrees
_TRACING = threading.Lock()  # rasterio's tracer swaps the process's warning filters


@dataclass(frozen=True)
class BlockOutlines:
    """A block's piece of each kept region: its outline as WKB in pixel corners, its sum of probability x area,
    and the area of each class, as (piece, value).
    """

    window: Window
    shapes: NDArray[np.object_]
    weighted_probability: Doubles
    class_areas: Doubles


def check_polygon_path(path: Path, grid: Grid) -> None:
    if path.suffix.lower() not in GEOPACKAGE + GEOJSON:
        raise OutputError(f"Cannot write polygons to {path}: the name must end in .gpkg or .geojson.")
    if path.suffix.lower() in GEOJSON and PixelAreas.of(grid) is None:
        raise OutputError(
            f"Cannot write {path}: GeoJSON is in longitude and latitude, and the inputs are not georeferenced. "
            "Use a name that ends in .gpkg."
        )


def outline_block(
    mask: Bytes, probability: Floats, classes: Bytes, window: Window, verdict: BlockVerdict, areas: Doubles | float
) -> BlockOutlines:
    """`mask` is the block's, before or after `drop_small`; `areas` is what `label_block` was given."""
    import shapely

    if not (count := len(verdict.regions)):
        return BlockOutlines(window, np.empty(0, object), np.empty(0), np.empty((0, 0)))
    labels = kept_labels(mask, verdict)
    corners: list[tuple[float, float]] = []
    ring_ends, part_ends, owners = [0], [0], []
    # A ring may not touch itself, so ground joined only by a corner is traced as another part of a multipolygon.
    with _TRACING:
        place = Affine.translation(window.left, window.top)
        for part, label in rasterio.features.shapes(labels, labels > 0, connectivity=4, transform=place):
            for ring in part["coordinates"]:
                corners += ring
                ring_ends.append(len(corners))
            part_ends.append(len(ring_ends) - 1)
            owners.append(int(label) - 1)
    offsets = np.array(ring_ends), np.array(part_ends)
    parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.array(corners), offsets)
    order = np.argsort(owners, kind="stable")
    shapes = shapely.multipolygons(parts[order], indices=np.array(owners)[order])
    weighted = sum_by_label(labels, count, np.multiply(probability, areas, dtype=np.float64))
    width = int(classes.max(where=labels > 0, initial=0)) + 1
    by_class = sum_by_label(np.where(labels > 0, (labels - 1) * width + classes + 1, 0), count * width, areas)
    return BlockOutlines(window, shapely.to_wkb(shapes), weighted, by_class.reshape(count, width))


class PolygonWriter:
    """One feature for each region, with `area_m2` (empty for a plain image), `mean_probability` and `class`.

    `names` are those of the classes, by value.
    """

    def __init__(
        self,
        path: Path,
        grid: Grid,
        verdicts: Mapping[Window, BlockVerdict],
        names: Mapping[int, str],
        *,
        shown_as: Path | None = None,
    ) -> None:
        self._grid, self._awaited, self._names = grid, dict(verdicts), names
        self._has_areas = PixelAreas.of(grid) is not None
        self._layer = _layer_writer(path, grid, shown_as or Path(path.name))
        self._pieces: defaultdict[int, list[tuple[Any, float, Doubles]]] = defaultdict(list)
        self._batch: list[tuple[tuple[Any, ...], float, float, str]] = []
        self._batch_vertices = 0
        self._seams = sorted({window.left for window in verdicts}), sorted({window.top for window in verdicts})
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pieces.clear()

    def add(self, outlines: BlockOutlines) -> None:
        """Take one block, in any order and from any thread."""
        import shapely

        shapes = shapely.from_wkb(outlines.shapes)
        with self._lock:
            verdict = self._awaited.pop(outlines.window)
            found = verdict.regions, verdict.areas, verdict.pieces, shapes, outlines.weighted_probability
            by_class = np.zeros((len(shapes), max(self._names) + 1))
            by_class[:, : outlines.class_areas.shape[1]] = outlines.class_areas
            for region, area, count, shape, weighted, own in zip(*(c.tolist() for c in found), by_class, strict=True):
                self._pieces[region].append((shape, weighted, own))
                if len(self._pieces[region]) == count:
                    pieces, sums, classes = zip(*self._pieces.pop(region), strict=True)
                    self._batch.append((pieces, area, sum(sums) / area, self._names[int(np.sum(classes, 0).argmax())]))
            self._batch_vertices += int(shapely.get_num_coordinates(shapes).sum())
            if self._batch_vertices > _BATCH_VERTICES:
                self._flush()

    def finish(self) -> None:
        with self._lock:
            if any(len(verdict.regions) for verdict in self._awaited.values()):
                raise ValueError("the outlines of some blocks were never added")
            self._flush()
            self._layer.finish()

    def _flush(self) -> None:
        import shapely

        from geochange.outputs.stitching import stitched

        shapes, areas, means, names = np.array([(p[0], *rest) for p, *rest in self._batch], object).reshape(-1, 4).T
        if split := {place: pieces for place, (pieces, *_) in enumerate(self._batch) if len(pieces) > 1}:
            regions = np.repeat(np.arange(len(split)), [len(pieces) for pieces in split.values()])
            pieces = np.array([piece for pieces in split.values() for piece in pieces], object)
            shapes[list(split)] = stitched(pieces, regions, self._seams)
        shapes = shapely.transform(shapes, lambda xy: np.column_stack(transformed(self._grid.transform, *xy.T)))
        fields = {
            "area_m2": areas.astype(float) if self._has_areas else np.full(len(areas), np.nan),
            "mean_probability": means.astype(float).round(6),
            "class": names,
        }
        self._layer.append(shapes, fields)
        self._batch, self._batch_vertices = [], 0


def _layer_writer(path: Path, grid: Grid, shown_as: Path) -> LayerWriter | GeoJsonWriter:
    from geochange.outputs.geojson import GeoJsonWriter

    if path.suffix.lower() in GEOJSON:
        return GeoJsonWriter(path, POLYGON_LAYER, grid.crs, _LONGEST_EDGE * grid.pixel_size, shown_as=shown_as)
    return LayerWriter(path, POLYGON_LAYER, "MultiPolygon", grid.crs, shown_as=shown_as)
