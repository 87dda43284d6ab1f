"""An imaginary valley: wooded hills, a river, fields, roads and a town. Distances are shares of the scene's side."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Bytes, Flags

Layer = NDArray[Any]  # floating point, of either width

DETAIL = 2  # cells along a pixel's side, so that pixels on an edge are mixed


class Cover(IntEnum):
    WATER = 0
    FOREST = 1
    SCRUB = 2
    FIELD = 3
    ROAD = 4
    ROOF = 5


@dataclass(frozen=True)
class Landscape:
    """Square layers of cells. `vigour` is how green the plants are, and `tone` how pale the ground, from 0 to 1."""

    cover: Bytes
    vigour: Layer
    tone: Layer
    height: Layer
    parcel: NDArray[np.int32]
    from_river: Layer

    @property
    def size(self) -> int:
        return len(self.cover)

    def lit_from(self, south: float, east: float) -> Layer:
        """How much brighter or darker than flat ground each slope is, in light from that direction."""
        down, across = np.gradient(self.height, 1 / self.size)
        return np.asarray(np.clip((1 - south * down - east * across) / np.sqrt(1 + down**2 + across**2), 0.35, 1.6))


def make_landscape(pixels: int, rng: np.random.Generator) -> Landscape:
    size = pixels * DETAIL
    y, x = np.mgrid[:size, :size] / size
    from_river = _distance_to(_river(rng), size)

    upland = np.clip((0.47 + 0.36 * x - y + 0.035 * texture(size, rng, 4)) / 0.22 - 0.35, 0, 1)
    ridges = sum(np.abs(texture(size, rng, waves, roughness=0.25)) / waves**1.15 for waves in (4, 9, 20, 42))
    height = cv2.GaussianBlur(upland * (0.02 + 0.1 * ridges), (0, 0), 1.2)

    parcel = _parcels(size, rng)
    lots = int(parcel.max()) + 1
    wooded = texture(size, rng, 7, roughness=0.7)
    cover = np.full((size, size), Cover.FIELD, np.uint8)
    cover[_edges(parcel) & (texture(size, rng, 25) > 0.1)] = Cover.FOREST  # hedges
    cover[(rng.random(lots) < 0.05)[parcel]] = Cover.FOREST
    wild = (_parcel_mean(upland, parcel) > 0.15) | (upland > 0.45)
    cover[wild] = np.where(wooded > -1, Cover.FOREST, Cover.SCRUB)[wild]
    cover[from_river < 0.014 + 0.006 * wooded] = Cover.FOREST

    farmed = cover == Cover.FIELD
    crop = np.where(rng.random(lots) < 0.4, rng.uniform(0.03, 0.3, lots), rng.uniform(0.5, 1, lots))
    grain = texture(size, rng, 16, roughness=0.95)
    vigour = np.where(farmed, crop[parcel] + 0.04 * grain, 0.68 + 0.05 * wooded + 0.07 * grain).clip(0, 1)
    tone = (np.where(farmed, rng.random(lots)[parcel], 0.5) + 0.08 * texture(size, rng, 12, roughness=0.7)).clip(0, 1)

    _build_town(cover, tone, (0.3, 0.76), rng)
    cover[from_river < 0.0065 + 0.001 * texture(size, rng, 12)] = Cover.WATER
    for start, end in (((-0.05, 0.7), (1.05, 0.99)), ((0.24, 1.05), (0.33, 0.45)), ((0.33, 0.45), (-0.05, 0.18))):
        road = np.linspace(start, end, 200) + 0.012 * np.sin(np.linspace(0, 3 * np.pi, 200))[:, None]
        cover[_distance_to(road, size) < 0.0015] = Cover.ROAD
    return Landscape(cover, vigour, tone, height, parcel, from_river)


def texture(size: int, rng: np.random.Generator, waves: int, roughness: float = 0.55) -> Layer:
    """Fractal noise of unit deviation: `waves` across the scene, and ever finer ones weaker by `roughness`."""
    total, weight = np.zeros((size, size)), 1.0
    while waves < size and weight > 0.02:
        total += weight * cv2.resize(rng.normal(size=(waves, waves)), (size, size), interpolation=cv2.INTER_CUBIC)
        waves, weight = 2 * waves, weight * roughness
    return np.asarray((total - total.mean()) / total.std())


def oval(size: int, centre: tuple[float, float], radii: tuple[float, float], slant: float = 0.0) -> Layer:
    """0 at the centre (x, y) and 1 on the rim."""
    y, x = np.mgrid[:size, :size] / size
    return np.asarray(np.hypot((x - centre[0]) / radii[0], (y - centre[1] - slant * (x - centre[0])) / radii[1]))


def as_pixels(cells: Layer) -> Layer:
    """The mean of the cells in each pixel."""
    side = cells.shape[-1] // DETAIL
    return np.asarray(cells.reshape(*cells.shape[:-2], side, DETAIL, side, DETAIL).mean(axis=(-3, -1)))


def _river(rng: np.random.Generator) -> Layer:
    """Points (x, y) along a course whose heading swings to and fro, as a meander's does."""
    along = np.linspace(0, 1, 800)
    swing = (1.05 + 0.4 * np.sin(13 * along + rng.uniform(0, 6))) * np.sin(46 * along + 1.5 * np.sin(11 * along))
    course = np.cumsum(np.exp(1j * swing))
    course = (-0.08 + 0.47j) + course / course[-1] * (1.16 + 0.42j)
    return np.column_stack([course.real, course.imag])


def _distance_to(line: Layer, size: int) -> Layer:
    elsewhere = np.ones((size, size), np.uint8)
    cv2.polylines(elsewhere, [np.round(line * size).astype(np.int32)], False, (0,))
    return np.asarray(cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) / size)


def _parcels(size: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Numbered fields, from cutting the land in two across its longer side, again and again."""
    parcel = np.zeros((size, size), np.int32)
    pending, number = [np.array([[0.35, -0.55], [1.55, 0.35], [0.65, 1.55], [-0.55, 0.65]])], 0
    while pending:
        corners = pending.pop()
        sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
        if sides.max() < rng.uniform(0.035, 0.085):
            number += 1
            cv2.fillConvexPoly(parcel, np.round(corners * size).astype(np.int32), (number,))
            continue
        longer = int(sides[0] + sides[2] > (sides[1] + sides[3]) * rng.uniform(0.7, 1.4))
        a, b, c, d = np.roll(corners, longer, axis=0)
        near, far = rng.uniform(0.35, 0.65) + rng.normal(0, 0.025, 2)
        first, second = a + near * (b - a), d + far * (c - d)
        pending += [np.array([a, first, second, d]), np.array([first, b, c, second])]
    return parcel


def _edges(parcel: NDArray[np.int32]) -> Flags:
    return np.asarray((parcel != np.roll(parcel, 1, axis=0)) | (parcel != np.roll(parcel, 1, axis=1)))


def _parcel_mean(layer: Layer, parcel: NDArray[np.int32]) -> Layer:
    means = np.bincount(parcel.ravel(), layer.ravel()) / np.maximum(np.bincount(parcel.ravel()), 1)
    return np.asarray(means[parcel])


def _build_town(cover: Bytes, tone: Layer, centre: tuple[float, float], rng: np.random.Generator) -> None:
    size = len(cover)
    row, col = np.mgrid[:size, :size]
    across, down = col + 0.2 * row, row - 0.2 * col
    outskirts = oval(size, centre, (0.11, 0.075), 0.25) + 0.17 * texture(size, rng, 14)
    plot = rng.random((size, size))[(down // 3).astype(int), (across // 3).astype(int)]
    town = outskirts < 1
    cover[town] = np.where(plot < 1.05 - 0.7 * outskirts, Cover.ROOF, Cover.SCRUB)[town]
    cover[town & ((across % 15 < 1.3) | (down % 12 < 1.3))] = Cover.ROAD
    tone[town] = rng.random(town.sum())
