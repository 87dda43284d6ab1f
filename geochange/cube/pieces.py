"""What tasks hand to each other: named arrays with their places, from which any window can be put together."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geochange.grid import Window


class Piece(NamedTuple):
    """`values` hold `window` of the layer `name` as (band, row, col). They are an array, or slice like one."""

    name: Hashable
    window: Window
    values: Any

    def part(self, window: Window) -> NDArray[Any]:
        return np.asarray(self.values[:, *window.within(self.window)])


@dataclass(frozen=True, eq=False)
class Pieces:
    """The result of a task. `pieces` stay where they were made, for other tasks. `facts` go to the client."""

    pieces: Sequence[Piece] = ()
    facts: Any = None

    @classmethod
    def joined(cls, results: Iterable[Pieces]) -> Pieces:
        return cls([piece for result in results for piece in result.pieces])

    def under(self, name: Hashable, window: Window) -> list[tuple[Piece, Window]]:
        """Each piece of that name that overlaps `window`, with the overlap."""
        parts = ((piece, piece.window.clipped(window)) for piece in self.pieces if piece.name == name)
        return [(piece, part) for piece, part in parts if part.size]

    def assembled(self, name: Hashable, window: Window, fill: float) -> NDArray[Any] | None:
        """A new array of `window`, with `fill` between the pieces. None if no piece touches it."""
        if not (found := self.under(name, window)):
            return None
        first = found[0][0].values
        out = np.empty((first.shape[0], *window.shape), first.dtype)
        if sum(part.size for _, part in found) < window.size:
            out.fill(fill)
        for piece, part in found:
            out[:, *part.within(window)] = piece.part(part)
        return out

    def cut(self, wanted: Sequence[tuple[Hashable, Window]]) -> Pieces:
        """Copies of only the parts in `wanted`, so that the rest can be freed and need not travel."""
        found = (pair for name, window in wanted for pair in self.under(name, window))
        return Pieces([Piece(piece.name, part, piece.part(part).copy()) for piece, part in found])

    def __sizeof__(self) -> int:
        """A dask worker goes by this to spill results, and the scheduler to place tasks."""
        return 1000 + sum(int(piece.values.nbytes) for piece in self.pieces)
