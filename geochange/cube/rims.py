"""Decoding each tile of a file once, although neighbouring blocks overlap.

A block decodes only the tiles that begin inside it, and leaves the strips along its right and lower sides for the
blocks that come next, row by row. This is only a cache: a strip that nobody left is decoded again.
"""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future

from geochange.grid import Window
from geochange.sources.raster import Stored

_MAX_BYTES = 128 << 20


class Rims:
    """The strips that the threads of one pass leave for each other."""

    def __init__(self) -> None:
        self._strips: dict[tuple[Hashable, Window], tuple[Future[Stored | None], int]] = {}
        self._lock, self._bytes = threading.Lock(), 0

    def read(
        self,
        source: Hashable,
        window: Window,
        overlap: int,
        tile: tuple[int, int],
        extent: Window,
        empty: Callable[[Window], Stored],
        decode: Callable[[Stored, Window], None],
    ) -> Stored:
        """The stored values of `window`, which shares up to `overlap` pixels with the block above and to the left."""

        def tile_edge(position: int, axis: int) -> int:
            return min(-(-position // tile[axis]) * tile[axis], extent.shape[axis])

        bottom, right = tile_edge(window.bottom, 0), tile_edge(window.right, 1)
        top = min(tile_edge(window.top + overlap, 0), bottom) if window.top else 0
        left = min(tile_edge(window.left + overlap, 1), right) if window.left else 0
        own, whole = Window(top, left, bottom, right), Window(window.top, window.left, bottom, right)
        out = empty(whole)

        def part(of: Window) -> Stored:
            return out[(slice(None), *of.within(whole))]

        next_top = window.bottom - overlap if window.bottom < extent.bottom else bottom
        next_left = window.right - overlap if window.right < extent.right else right
        rims = own._replace(top=next_top), own._replace(left=next_left), own._replace(top=next_top, left=next_left)
        kept = [rim for rim in (rim.clipped(own) for rim in rims) if rim.size]
        promised = [(rim, self._promise(source, rim, part(rim).nbytes)) for rim in kept]
        try:
            if own.size:
                decode(part(own), own)
            for rim, future in promised:
                future.set_result(part(rim).copy())
        finally:
            for _, future in promised:
                if not future.done():
                    future.set_result(None)

        above, beside = own._replace(top=window.top, bottom=top), own._replace(left=window.left, right=left)
        for rim in (above, beside, Window(window.top, window.left, top, left)):
            if rim.size:
                found = self._take(source, rim)
                if found is None:
                    decode(part(rim), rim)
                else:
                    part(rim)[:] = found
        return part(window)

    def _promise(self, source: Hashable, rim: Window, size: int) -> Future[Stored | None]:
        future: Future[Stored | None] = Future()
        with self._lock:
            # When full, what is kept stays: it is needed sooner than what would replace it.
            if self._bytes + size <= _MAX_BYTES:
                self._bytes += size
                self._strips[source, rim] = future, size
        return future

    def _take(self, source: Hashable, rim: Window) -> Stored | None:
        with self._lock:
            holding = [rim] if (source, rim) in self._strips else []
            holding = holding or [held for key, held in self._strips if key == source and held.clipped(rim) == rim]
            if not holding:
                return None
            held = min(holding, key=lambda window: window.size)
            future, size = self._strips.pop((source, held))
            self._bytes -= size
        stored = future.result()
        return None if stored is None else stored[(slice(None), *rim.within(held))]
