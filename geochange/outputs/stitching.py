"""Joining the outlines that blocks traced, by cancelling the edges that they share.

A general polygon union takes minutes on one speckled region. These outlines run along whole pixels and never overlap,
so sorting their edges is enough.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from geochange.core.regions import Numbers

Shapes = NDArray[np.object_]


@dataclass(frozen=True)
class _Edges:
    """Each runs from `start` to `end`, which are (edge, xy), with the polygon that it belongs to on its left."""

    start: Numbers
    end: Numbers
    polygon: Numbers

    def __getitem__(self, which: NDArray[np.bool_] | Numbers) -> _Edges:
        return _Edges(self.start[which], self.end[which], self.polygon[which])

    @cached_property
    def heading(self) -> Numbers:
        return np.asarray(np.sign(self.end - self.start))


def stitched(pieces: Shapes, regions: Numbers, seams: tuple[Sequence[int], Sequence[int]]) -> Shapes:
    """A multipolygon for each region, numbered from 0. `seams` are the x and the y at which blocks meet."""
    polygons, piece = shapely.get_parts(pieces, return_index=True)
    edges, merged = _without_shared(_in_steps_along(_edges_of(polygons), seams), len(polygons))
    order, ring = _cycles(_successors(edges))
    edges = edges[order]

    before = np.arange(len(ring)) - 1
    firsts = np.flatnonzero(np.diff(ring, prepend=-1))
    before[firsts] = np.append(firsts[1:], len(ring)) - 1
    turns = (edges.heading != edges.heading[before]).any(axis=1)
    rings = shapely.linearrings(edges.start[turns].astype(float), indices=ring[turns])

    owner = edges.polygon[firsts]
    shell_first = np.lexsort((~shapely.is_ccw(rings), owner))
    whole = shapely.polygons(rings[shell_first], indices=owner[shell_first])
    region = np.empty(len(whole), np.int64)
    region[merged] = regions[piece]
    by_region = np.argsort(region, kind="stable")
    return np.asarray(shapely.multipolygons(whole[by_region], indices=region[by_region]))


def _edges_of(polygons: Shapes) -> _Edges:
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    is_backwards = shapely.is_ccw(rings) != np.diff(polygon, prepend=-1).astype(bool)  # a shell comes first
    points, ring = shapely.get_coordinates(rings, return_index=True)
    inner = np.flatnonzero(ring[1:] == ring[:-1])
    points, swap = points.astype(np.int64), is_backwards[ring[inner]]
    return _Edges(points[inner + swap], points[inner + ~swap], polygon[ring[inner]])


def _in_steps_along(edges: _Edges, seams: tuple[Sequence[int], Sequence[int]]) -> _Edges:
    """With each edge that lies on a seam cut into single pixels, so that it has an exact twin or none."""
    on_seam = ((edges.heading == 0) & np.stack([np.isin(edges.start[:, k], seams[k]) for k in (0, 1)], 1)).any(axis=1)
    counts = np.where(on_seam, np.abs(edges.end - edges.start).sum(axis=1), 1)
    source = np.repeat(np.arange(len(counts)), counts)
    steps, heading = np.arange(len(source)) - (np.cumsum(counts) - counts)[source], edges.heading[source]
    start = edges.start[source] + heading * steps[:, None]
    return _Edges(start, np.where(on_seam[source, None], start + heading, edges.end[source]), edges.polygon[source])


def _without_shared(edges: _Edges, count: int) -> tuple[_Edges, Numbers]:
    """The edges that only one polygon has, and the merged polygon that each of the `count` is now part of."""
    short = np.flatnonzero(np.abs(edges.end - edges.start).sum(axis=1) == 1)
    middles = _keys(edges.start[short] + edges.end[short])
    order = np.argsort(middles)
    twins = np.flatnonzero(np.diff(middles[order]) == 0)
    first, second = short[order[twins]], short[order[twins + 1]]
    _, merged = connected_components(_graph(edges.polygon[first], edges.polygon[second], count), directed=False)
    kept = np.ones(len(edges.polygon), bool)
    kept[first] = kept[second] = False
    return _Edges(edges.start[kept], edges.end[kept], merged[edges.polygon[kept]].astype(np.int64)), merged


def _successors(edges: _Edges) -> Numbers:
    """The edge of the same polygon that goes on from each.

    Where a polygon touches itself at a corner there are two. Turning right keeps each ring from touching itself.
    """
    x, y = edges.heading.T
    arriving = np.lexsort((3 * y - x, edges.polygon, _keys(edges.end)))  # by the heading after a right turn
    leaving = np.lexsort((3 * x + y, edges.polygon, _keys(edges.start)))
    successors = np.empty(len(x), np.int64)
    successors[arriving] = leaving
    return successors


def _cycles(successors: Numbers) -> tuple[Numbers, Numbers]:
    """The edges in the order of their rings, and the number of the ring of each."""
    count, everything = len(successors), np.arange(len(successors))
    _, ring = connected_components(_graph(everything, successors, count), directed=False)
    _, heads = np.unique(ring, return_index=True)
    # With each ring's end led on to the next ring's head, one walk visits them all.
    onwards = np.where(successors == heads[ring], np.roll(heads, -1)[ring], successors)
    order = breadth_first_order(_graph(everything, onwards, count), heads[0], return_predecessors=False)
    return order, ring[order].astype(np.int64)


def _keys(points: Numbers) -> Numbers:
    return points[:, 0] << 32 | points[:, 1]


def _graph(sources: Numbers, targets: Numbers, count: int) -> coo_array:
    return coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(count, count))
