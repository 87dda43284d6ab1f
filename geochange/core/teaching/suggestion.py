"""Where the next example would help most: on ground that is in doubt, and like much other ground that is in doubt."""

import numpy as np
from numpy.typing import NDArray

from geochange.core.teaching.correction import Cases, Correction, automatic_odds, kernel_of

_NOISE = 4.0  # the variance of one label, in log-odds
_RAREST = 0.05


def most_telling(correction: Correction, candidates: Cases) -> NDArray[np.intp]:
    """The order of `candidates`, by how much of the doubt about them all a label on each would remove.

    It is the fall in the Gaussian process's variance, weighted by the doubt about each candidate's class. Both
    classes count alike, however rare change is.
    """
    covariance = kernel_of(candidates, candidates).astype(np.float64)
    if len(known := correction.centres):
        across = kernel_of(known, candidates).astype(np.float64)
        covariance -= across.T @ np.linalg.solve(kernel_of(known, known) + _NOISE * np.eye(len(known)), across)
    variance = np.diag(covariance).clip(0)
    odds = automatic_odds(candidates.score) + correction.shift(candidates)
    doubt = (1 - np.tanh(odds / np.sqrt(1 + np.pi * variance / 8) / 2) ** 2) ** 2
    changed = np.clip((odds > 0).mean(), _RAREST, 1 - _RAREST)
    doubt /= np.where(odds > 0, changed, 1 - changed)
    return np.argsort(-doubt * (np.square(covariance) @ doubt) / (variance + _NOISE), kind="stable")
