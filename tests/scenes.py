"""Small simulated pairs with a known change, and a writer for any kind of file that holds them."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
from rasterio.transform import from_origin

CRS = "EPSG:32633"
WEST, NORTH, PIXEL = 500_000, 5_000_000, 10
TRANSFORM = from_origin(WEST, NORTH, PIXEL, PIXEL)


class Scene(NamedTuple):
    before: np.ndarray  # (band, row, col)
    after: np.ndarray
    truth: np.ndarray  # (row, col), true where changed


def texture(rng, shape, size):
    """A smooth random field with a mean of 0 and a deviation of 1."""
    field = cv2.GaussianBlur(rng.standard_normal(np.maximum(shape, 16)), (0, 0), size)
    return ((field - field.mean()) / field.std())[: shape[0], : shape[1]]


def _patches(rng, shape, share):
    field = texture(rng, shape, 9)
    return field > np.quantile(field, 1 - share) if share else np.zeros(shape, bool)


def optical(seed=0, shape=(160, 200), changed=0.1, bands=4):
    """`uint16` reflectance, from about 300 to 5000. The second date has its own gain, offset and noise."""
    rng = np.random.default_rng(seed)
    shared = texture(rng, shape, 1.5) + np.sign(texture(rng, shape, 4))
    land = np.stack([2200 + 200 * shared + 150 * texture(rng, shape, 2.5) for _ in range(bands)])
    truth = _patches(rng, shape, changed)
    step = np.resize([500, -600, 400, -700], bands)[:, None, None]
    later = 1.08 * (land + truth * step) + 60
    before, after = (np.round(date + rng.normal(0, 25, date.shape)).astype("uint16") for date in (land, later))
    return Scene(before, after, truth)


def radar(seed=0, shape=(160, 200), changed=0.1, bands=1, looks=5, decibels=-10, unit="power"):
    """Speckled `float32` backscatter, in which the changed ground moves by `decibels`."""
    rng = np.random.default_rng(seed)
    land = np.stack([0.1 * np.exp(0.4 * texture(rng, shape, 3)) for _ in range(bands)])
    truth = _patches(rng, shape, changed)
    powers = (date * rng.gamma(looks, 1 / looks, date.shape) for date in (land, land * 10 ** (truth * decibels / 10)))
    convert = {"power": np.asarray, "amplitude": np.sqrt, "db": lambda power: 10 * np.log10(power)}[unit]
    return Scene(*(convert(power).astype("float32") for power in powers), truth)


def write(path, array, *, names=None, scale=None, offset=None, valid=None, colorinterp=None, **profile):
    """Write a band or a stack, by default as a GeoTIFF on TRANSFORM. `valid` becomes its mask band."""
    bands = np.asarray(array).reshape(-1, *np.shape(array)[-2:])
    count, height, width = bands.shape
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, "dtype": bands.dtype} | profile
    with rasterio.open(path, "w", count=count, height=height, width=width, **profile) as file:
        if colorinterp:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colorinterp]
        file.write(bands)
        if names:
            file.descriptions = names
        if scale is not None:
            file.scales = [scale] * count
        if offset is not None:
            file.offsets = [offset] * count
        if valid is not None:
            file.write_mask(valid)
    return str(path)


def write_pair(folder, before, after, **profile):
    return write(folder / "before.tif", before, **profile), write(folder / "after.tif", after, **profile)


def read(path):
    """The only band as (row, col), or else the stack."""
    with rasterio.open(path) as file:
        return file.read(1) if file.count == 1 else file.read()


def kappa(mask, truth):
    """Cohen's kappa over the pixels that the mask does not call nodata."""
    mask = np.asarray(mask)
    mapped, real = mask[mask != 255] == 1, np.asarray(truth)[mask != 255].astype(bool)
    chance = mapped.mean() * real.mean() + (1 - mapped.mean()) * (1 - real.mean())
    return 1.0 if chance == 1 else float(((mapped == real).mean() - chance) / (1 - chance))
