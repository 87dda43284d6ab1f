"""Zones, such as districts: reading them, and adding up the area of each class in each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from geochange.config.mapping import Zones
from geochange.config.values import suggest
from geochange.core.pixels import Bytes
from geochange.cube.grids.aoi import placed_each
from geochange.cube.grids.areas import Doubles, PixelAreas
from geochange.cube.grids.features import Features, Placed, read_features
from geochange.cube.grids.longitudes import TURN
from geochange.cube.grids.overlap import reproject
from geochange.errors import InputError
from geochange.grid import SAME_PLACE, Grid, Window

_CELL = 256, 512  # zones are rasterised in these, so that the block's size cannot move a pixel


@dataclass(frozen=True, eq=False)
class ZoneMap:
    """Features that share a name are one zone. The owners of `placed` are positions in `names`.

    `outlined_areas` are the square metres of each zone's polygons, and `is_cut` says which reach beyond the grid.
    """

    names: list[str]
    placed: Placed
    outlined_areas: Doubles
    is_cut: np.ndarray
    notes: tuple[str, ...]

    @classmethod
    def of(cls, zones: Zones, grid: Grid) -> ZoneMap:
        features, layer = read_features(zones.path, "the zones", zones.field or "name")
        texts = layer.texts
        if texts is None and zones.field:
            advice = suggest(zones.field, layer.fields) if layer.fields else "It has no fields."
            raise InputError(f"zones: {features.label} has no field named {zones.field}. {advice}")
        rows = features.owners.tolist()
        named = [(texts and texts[row]) or f"feature {row + 1}" for row in rows]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(named))}
        owners = np.array([numbers[name] for name in named], np.intp)
        merged = Features(features.label, features.polygons, owners, features.crs)

        placed, whole = placed_each(merged, grid), shapely.box(0, 0, grid.width, grid.height)
        is_cut = np.ones(len(numbers), bool)
        inside = shapely.covered_by(placed.polygons, whole.buffer(SAME_PLACE, join_style="mitre"))
        is_cut[placed.owners] = False
        is_cut[placed.owners[~inside]] = True
        is_cut |= np.bincount(placed.owners, minlength=is_cut.size) < np.bincount(owners)
        notes = []
        if len(numbers) < len(set(rows)):
            notes.append(
                f"The {len(set(rows)):,} features of the zones have {len(numbers):,} names, one for each zone."
            )
        if not placed.owners.size:
            notes.append("No zone lies on the map, so all are unseen. Check the zones and their CRS.")
        return cls(list(numbers), placed, _geodesic_areas(merged), is_cut, tuple(notes))


def areas_by_zone(zones: Placed, classes: Bytes, block: Window, areas: PixelAreas) -> dict[int, dict[int, float]]:
    """For each zone, the area of each value of `classes` under it. Zones may overlap."""
    found: dict[int, Doubles] = {}
    for cell in block.split(*_CELL):
        near = zones.near(cell)
        for number in np.unique(near.owners).tolist():
            zone = near.where(near.owners == number)
            part = zone.frame().clipped(cell)
            found[number] = found.get(number, 0) + areas.by_value(classes[part.within(block)], part, zone.covers(part))
    return {number: {int(v): float(sums[v]) for v in np.flatnonzero(sums)} for number, sums in found.items()}


def _geodesic_areas(features: Features) -> Doubles:
    """Of each owner's polygons, on the WGS 84 ellipsoid."""
    polygons, owners = features.polygons, features.owners
    if len(several := np.flatnonzero(np.bincount(owners) > 1)):  # features of one name may overlap
        unions = np.array([shapely.union_all(polygons[owners == owner]) for owner in several], object)
        (parts, index), alone = shapely.get_parts(unions, return_index=True), ~np.isin(owners, several)
        polygons, owners = np.r_[polygons[alone], parts], np.r_[owners[alone], several[index]]
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    rings = shapely.segmentize(rings, shapely.length(rings) / 64)  # a straight side is no geodesic
    points = reproject(shapely.get_coordinates(rings).T, features.crs, "EPSG:4326")
    ends = np.cumsum(shapely.get_num_coordinates(rings))[:-1]
    areas = np.array([_ring_area(*ring) for ring in np.split(points, ends, axis=1)])
    is_shell = np.diff(polygon, prepend=-1) > 0
    return np.bincount(owners[polygon], np.nan_to_num(np.where(is_shell, areas, -areas))).astype(np.float64)


def _ring_area(longitudes: Doubles, latitudes: Doubles) -> float:
    """A geodesic area is that of the ring's smaller side, so a vast ring is measured on an equal-area map."""
    from pyproj import Geod, Proj

    if np.isfinite(longitudes).all() and np.ptp(unwrapped := np.unwrap(longitudes, period=TURN)) > TURN / 2:
        x, y = Proj(proj="cea", ellps="WGS84", over=True)(unwrapped - unwrapped.mean(), latitudes)
        if abs(unwrapped[-1] - unwrapped[0]) < TURN / 2:  # or else it circles a pole
            return float(shapely.Polygon(np.c_[x, y]).area)
    return abs(Geod(ellps="WGS84").polygon_area_perimeter(longitudes, latitudes)[0])
