"""The detector: learn a difference image from a sample, then decide from its histogram."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from geochange.core.histogram import Histogram
from geochange.core.mixture import Mixture, fit_histogram
from geochange.core.pixels import NODATA, Bytes, Floats, Pixels
from geochange.core.recipe import Recipe
from geochange.errors import InputError

__all__ = ["Decision", "Difference", "Recipe", "decide", "learn"]


def _dates(pixels: Pixels, recipe: Recipe, floor: float) -> tuple[Any, Any, Any]:
    values, valid = pixels.values, pixels.valid
    if recipe.method == "index":
        total = values[::2] + values[1::2]
        valid = valid & (total > 0).all(0)
        values = (values[::2] - values[1::2]) / np.where(valid, total, 1)
    elif recipe.sar in ("amplitude", "power"):
        values = (20 if recipe.sar == "amplitude" else 10) * np.log10(np.maximum(values, floor))
    half = len(values) // 2
    return values[:half], values[half:], valid


@dataclass(frozen=True)
class Difference:
    recipe: Recipe
    floor: float = 0.0
    gain: Any = None
    offset: Any = None
    whiten: Any = None
    halo: int = 0

    def delta(self, pixels: Pixels) -> Floats:
        if self.recipe.method == "given":
            return np.where(pixels.valid, pixels.values, np.float32(np.nan))
        before, after, valid = _dates(pixels, self.recipe, self.floor)
        if self.gain is not None:
            after = after * self.gain[:, None, None] + self.offset[:, None, None]
        return np.where(valid, after - before, np.nan).astype(np.float32)

    def image(self, pixels: Pixels) -> Floats:
        delta = self.delta(pixels)
        if self.recipe.method == "given":
            return np.asarray(delta[0])
        valid = ~np.isnan(delta[0])
        if self.recipe.published:
            return np.asarray(np.sqrt((delta**2).sum(0)))
        white = np.tensordot(self.whiten, np.nan_to_num(delta), 1)
        weight = np.maximum(cv2.GaussianBlur(valid.astype(np.float32), (7, 7), 1), 1e-6)
        if self.recipe.sar:
            white = np.stack([cv2.GaussianBlur(band, (9, 9), 1.5) for band in white])
        if self.recipe.direction != "both":
            white = np.maximum(white * (1 if self.recipe.direction == "increase" else -1), 0)
        root = (white**2).sum(0) ** 0.25 * valid
        if not self.recipe.sar:
            root = cv2.GaussianBlur(root, (7, 7), 1) / weight
        return np.where(valid, root, np.nan).astype(np.float32)

    def describe(self) -> dict[str, Any]:
        found = {} if self.gain is None else {"gain": self.gain.tolist(), "offset": self.offset.tolist()}
        return {"method": self.recipe.method, **found, "notes": []}


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    if recipe.method == "given":
        return Difference(recipe)
    stored = np.concatenate([window.values[:, window.valid] for window in sample], 1)
    if recipe.sar in ("amplitude", "power") and (stored < 0).mean() > 0.25:
        raise InputError(f"Many values are negative, which {recipe.sar} cannot be. For decibels, use --sar db.")
    floor = float(stored[stored > 0].min()) if (stored > 0).any() else 1.0
    if recipe.published:
        return Difference(recipe, floor)
    dates = [_dates(window, recipe, floor) for window in sample]
    x, y = (np.concatenate([d[k][:, d[2]] for d in dates], 1).astype(float) for k in (0, 1))
    x, y = x[:, :: x.shape[1] // 8000 + 1], y[:, :: x.shape[1] // 8000 + 1]
    keep = np.ones(x.shape[1], bool)
    for step in range(15):
        gain = (x[:, keep].std(1) + 1e-9) / (y[:, keep].std(1) + 1e-9)
        offset = x[:, keep].mean(1) - gain * y[:, keep].mean(1)
        residual = y * gain[:, None] + offset[:, None] - x
        spread = np.atleast_2d(np.cov(residual[:, keep]))
        whiten = np.linalg.inv(np.linalg.cholesky(0.7 * spread + np.diag(0.3 * np.diag(spread) + 1e-9)))
        distance = ((whiten @ residual) ** 2).sum(0)
        keep = distance <= np.median(distance) * (1 if step < 14 else 3)
    if not recipe.normalize:
        return Difference(recipe, floor, whiten=whiten.astype(np.float32), halo=4)
    return Difference(recipe, floor, gain.astype(np.float32), offset.astype(np.float32), whiten.astype(np.float32), 4)


@dataclass(frozen=True)
class Decision:
    mixture: Mixture
    threshold: float | None
    verdict: str
    reason: str
    separation: float
    overruled: bool
    halo: int = 0

    def mask(self, image: Floats) -> Bytes:
        changed = image > (np.inf if self.threshold is None else self.threshold)
        return np.where(np.isnan(image), NODATA, changed).astype(np.uint8)

    def probability(self, image: Floats) -> Floats:
        return np.where(np.isnan(image), np.nan, self.mask(image)).astype(np.float32)


def decide(histogram: Histogram, difference: Difference, recipe: Recipe) -> Decision:
    mixture = fit_histogram(
        histogram,
        alpha=recipe.alpha or 0.5,
        pooling=0.0 if recipe.published else 0.8,
        max_iter=recipe.max_iter,
        tol=recipe.tol,
    )
    low, high = mixture.unchanged, mixture.changed
    separation = float((high.mean - low.mean) / max(np.sqrt((low.variance + high.variance) / 2), 1e-300))
    if recipe.threshold is not None:
        return Decision(mixture, recipe.threshold, "change", "The threshold was given.", separation, True)
    if mixture.threshold is None or (recipe.no_change_test and not recipe.published and separation < 2.2):
        return Decision(mixture, None, "no_change", "The differences form one class.", separation, False)
    return Decision(mixture, mixture.threshold, "change", "The differences form two classes.", separation, False)
