"""Spatial context: the Markov random field of Bruzzone and Fernández Prieto, by iterated conditional modes.

Each of a pixel's eight neighbours adds `beta` to the log-odds of its own label. Counted in whole multiples of `beta`,
a sweep needs only bytes.
"""

from typing import Any

import cv2
import numpy as np

from geochange.core.pixels import Bytes, Flags, Floats

SWEEPS = 4  # and so the halo
_NEIGHBOURS = 8


def settle(odds: Floats, missing: Flags | None) -> tuple[Flags, Bytes]:
    """The labels, and the votes that decided them, from log-odds in multiples of beta. Overwrites `odds`.

    A changed neighbour casts two votes, a missing one one, and an unchanged one none.
    """
    changed = odds > 0
    odds.clip(-_NEIGHBOURS, _NEIGHBOURS + 1, out=odds)
    cv2.patchNaNs(odds, -_NEIGHBOURS)
    needed = (_NEIGHBOURS + 1 - np.ceil(odds, out=odds)).astype(np.uint8)
    votes: Any = None
    for _ in range(SWEEPS):
        cast = changed.view(np.uint8) + changed.view(np.uint8)
        if missing is not None:
            cast += missing.view(np.uint8)
        votes = cv2.boxFilter(cast, -1, (3, 3), normalize=False)
        votes -= cast
        changed = votes >= needed
    return changed, votes


def support(votes: Bytes) -> Floats:
    """Changed neighbours less unchanged ones."""
    return votes.astype(np.float32) - np.float32(_NEIGHBOURS)
