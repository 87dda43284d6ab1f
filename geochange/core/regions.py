"""8-connected changed regions, found block by block and joined along the blocks' edges, so no halo is needed.

`label_block` runs on every block, `join_regions` once, then `drop_small` on every block with the same mask as before.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import CHANGED, UNCHANGED, Bytes, Flags
from geochange.grid import Window

Labels = NDArray[np.int32]
Numbers = NDArray[np.int64]
Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class BlockRegions:
    """The area of each of a block's labels (from 1), and the labels along its four edges."""

    window: Window
    areas: Doubles
    top: Labels
    bottom: Labels
    left: Labels
    right: Labels


@dataclass(frozen=True)
class BlockVerdict:
    """Which of a block's labels stay. For each that does: its region's number, whole area, and count of pieces."""

    keep: Flags
    regions: Numbers
    areas: Doubles
    pieces: Numbers


def label_block(mask: Bytes, window: Window, areas: Doubles | float) -> BlockRegions:
    """`areas` is the area of each pixel of `mask`, or of every pixel."""
    labels, count = _label(mask)
    edges = labels[0], labels[-1], labels[:, 0], labels[:, -1]
    return BlockRegions(window, sum_by_label(labels, count, areas), *(edge.copy() for edge in edges))


def join_regions(blocks: Iterable[BlockRegions], min_area: float) -> dict[Window, BlockVerdict]:
    """Join the labels of blocks that form a regular grid, and keep the regions of at least `min_area`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ordered = sorted(blocks, key=lambda block: block.window)
    starts = np.cumsum([0, *(len(block.areas) for block in ordered)])
    first = {block.window: int(start) for block, start in zip(ordered, starts, strict=False)}
    links: list[Numbers] = [np.empty((2, 0), np.int64)]
    for block, edge, other, facing in _contacts(ordered):
        links.append(_touching(edge, facing) - 1 + np.array([[first[block.window]], [first[other.window]]]))
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(starts[-1], starts[-1]))
    region = connected_components(graph, directed=False)[1].astype(np.int64)
    areas = np.bincount(region, np.concatenate([[], *(block.areas for block in ordered)])).astype(np.float64)
    pieces, verdicts = np.bincount(region), {}
    for block in ordered:
        own = region[first[block.window] :][: len(block.areas)]
        keep = areas[own] >= min_area
        verdicts[block.window] = BlockVerdict(keep, own[keep], areas[own[keep]], pieces[own[keep]])
    return verdicts


def drop_small(mask: Bytes, verdict: BlockVerdict) -> Bytes:
    """`mask`, which is left as it is, without the regions that are too small."""
    if verdict.keep.all():
        return mask
    result = mask.copy()
    result[(mask == CHANGED) & (kept_labels(mask, verdict) == 0)] = UNCHANGED
    return result


def kept_labels(mask: Bytes, verdict: BlockVerdict) -> Labels:
    """Labels from 1 in the order of `verdict.regions`, of a block's mask before or after `drop_small`."""
    labels, count = _label(mask)
    if count == len(verdict.regions):
        return labels
    if count != len(verdict.keep):
        raise ValueError("this is not the mask that the verdict was made for")
    renumbered: Labels = np.r_[0, np.cumsum(verdict.keep) * verdict.keep].astype(np.int32)
    return renumbered.take(labels)


def sum_by_label(labels: Labels, count: int, values: Doubles | float) -> Doubles:
    inside = labels > 0
    weights = np.broadcast_to(values, labels.shape)[inside]
    return np.bincount(labels[inside], weights, count + 1)[1:].astype(np.float64)


def _label(mask: Bytes) -> tuple[Labels, int]:
    import cv2

    # Of OpenCV's algorithms only this one promises to number regions in reading order, so the same on every worker.
    count, labels = cv2.connectedComponentsWithAlgorithm((mask == CHANGED).view(np.uint8), 8, cv2.CV_32S, cv2.CCL_SAUF)
    return np.asarray(labels, np.int32), count - 1


def _contacts(blocks: list[BlockRegions]) -> Iterator[tuple[BlockRegions, Labels, BlockRegions, Labels]]:
    """Each two blocks that share an edge or a corner, with the labels that face each other there."""
    by_top_left = {(block.window.top, block.window.left): block for block in blocks}
    by_top_right = {(block.window.top, block.window.right): block for block in blocks}
    for block in blocks:
        top, left, bottom, right = block.window
        if other := by_top_left.get((top, right)):
            yield block, block.right, other, other.left
        if other := by_top_left.get((bottom, left)):
            yield block, block.bottom, other, other.top
        if other := by_top_left.get((bottom, right)):
            yield block, block.bottom[-1:], other, other.top[:1]
        if other := by_top_right.get((bottom, left)):
            yield block, block.bottom[:1], other, other.top[-1:]


def _touching(edge: Labels, facing: Labels) -> Numbers:
    """The pairs of labels, as two rows, that meet straight or diagonally across an edge."""
    pairs = np.concatenate([[edge, facing], [edge[1:], facing[:-1]], [edge[:-1], facing[1:]]], axis=1, dtype=np.int64)
    pairs = pairs[:, pairs.all(axis=0)]
    return np.stack(np.divmod(np.unique(pairs[0] << 32 | pairs[1]), 1 << 32))
