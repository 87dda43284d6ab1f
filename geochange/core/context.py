"""Spatial context: the Markov random field of Bruzzone and Fernández Prieto, by iterated conditional modes.

Each of a pixel's eight neighbours adds `beta` to the log-odds of its own label. Counted in whole multiples of `beta`,
a sweep needs only bytes.
"""

from typing import Any

import cv2
import numpy as np

from geochange.core.pixels import NODATA, Bytes, Flags, Floats

SWEEPS = 4  # and so the halo
_NEIGHBOURS = 8


def votes_needed(odds: Floats) -> Bytes:
    """The votes that each pixel needs to be changed, from log-odds in multiples of beta. NaN gives `NODATA`."""
    needed = _NEIGHBOURS + 1 - np.ceil(odds.clip(-_NEIGHBOURS, _NEIGHBOURS + 1))
    return np.where(np.isnan(needed), NODATA, needed).astype(np.uint8)


def settle(needed: Bytes, sweeps: int = SWEEPS) -> tuple[Flags, Bytes | None]:
    """The labels, and the votes that decided them.

    A changed neighbour casts two votes, a missing one one, and an unchanged one none.
    """
    changed = needed <= _NEIGHBOURS
    missing = needed == NODATA if sweeps and needed.max() == NODATA else None
    votes: Any = None
    for _ in range(sweeps):
        cast = changed.view(np.uint8) + changed.view(np.uint8)
        if missing is not None:
            cast += missing.view(np.uint8)
        votes = cv2.boxFilter(cast, -1, (3, 3), normalize=False)
        votes -= cast
        earlier, changed = changed, votes >= needed
        if np.array_equal(earlier, changed):
            break
    return changed, votes


def support(votes: Bytes) -> Floats:
    """Changed neighbours less unchanged ones."""
    return votes.astype(np.float32) - np.float32(_NEIGHBOURS)
