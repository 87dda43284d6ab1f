"""A simulated landscape of several covers in six named bands, and what can happen to it or get in its way."""

import cv2
import numpy as np
from scenes import texture

NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
SHAPE = (240, 280)
FOREST, CROP, SOIL, TOWN, ASH, WATER, SILT, CLOUD, SNOW, ROOF = np.array(
    [
        [250, 500, 320, 3200, 1400, 600],
        [500, 900, 750, 4000, 2200, 1100],
        [1000, 1400, 1800, 2700, 3200, 2600],
        [1300, 1450, 1550, 2200, 2400, 2100],
        [400, 480, 560, 900, 1700, 1850],
        [480, 560, 380, 180, 80, 50],
        [900, 1500, 1700, 1200, 200, 100],
        [5200, 5100, 5200, 5500, 4300, 3300],
        [8300, 8300, 8100, 7000, 900, 700],
        [5000, 5100, 5200, 5300, 4500, 3500],
    ],
    float,
)[:, :, None, None]


def disc(row, col, radius, shape=SHAPE):
    rows, cols = np.indices(shape)
    return np.hypot(rows - row, cols - col) < radius


def landscape(seed=0, shape=SHAPE, covers=(FOREST, CROP, SOIL, TOWN)):
    """Reflectance times 10,000, without noise."""
    rng = np.random.default_rng(seed)
    shares = np.exp(2 * np.stack([texture(rng, shape, 8) for _ in covers]))
    mixed = sum(cover * share for cover, share in zip(covers, shares / shares.sum(axis=0), strict=True))
    return mixed * (1 + 0.1 * texture(rng, shape, 1.2))


def covered(ground, cover, where, opacity=1.0, blur=0.0):
    """`cover` laid over the ground, with a texture of its own."""
    share = opacity * (cv2.GaussianBlur(where * 1.0, (0, 0), blur) if blur else where)
    return ground * (1 - share) + cover * (1 + 0.04 * texture(np.random.default_rng(9), where.shape, 3)) * share


def shaded(ground, where):
    return ground * (1 - 0.6 * cv2.GaussianBlur(where * 1.0, (0, 0), 2))


def seen(before, after, seed=0):
    """Both dates with the sensor's noise, the later one through some haze."""
    rng, haze = np.random.default_rng(seed), np.array([120, 80, 50, 20, 0, 0])[: len(after), None, None]
    return [(date + rng.normal(0, 25, date.shape)).clip(1).astype("float32") for date in (before, 1.04 * after + haze)]
