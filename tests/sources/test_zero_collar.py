"""In a ready-made difference image, 0 is a collar around noisy ground and a measurement anywhere else."""

import numpy as np
import pytest
from landscapes import disc
from scenes import kappa, read, texture, write

from geochange.config.load import build_pipeline
from geochange.engine.progress import Observer
from geochange.workflow.pipeline import run_pipeline

SHAPE = (240, 280)
ROWS, COLS = np.indices(SHAPE)
FIRE, RNG = disc(120, 150, 35), np.random.default_rng(0)
NOISE = 0.03 * texture(RNG, SHAPE, 3) + RNG.normal(0, 0.01, SHAPE)
DNBR = (NOISE + FIRE * (0.4 + 0.08 * texture(RNG, SHAPE, 4))).astype("float32")
FRAME, WINDING = (abs(ROWS - 120) > 75) | (abs(COLS - 140) > 90), 90 + 20 * np.sin(ROWS / 9) > COLS


def mapped(folder, image):
    pipeline = build_pipeline({"image": write(folder / "image.tif", image), "output.mask": folder / "mask.tif"})
    run_pipeline(pipeline, Observer(), overwrite=False)
    return read(folder / "mask.tif")


@pytest.mark.parametrize(
    ("image", "collar"),
    [(DNBR, FRAME), (DNBR, WINDING), ((1000 * DNBR).astype("int16"), FRAME), (np.hypot(DNBR, NOISE[::-1]), FRAME)],
    ids=["framed", "winding", "integers", "magnitude"],
)
def test_a_collar_is_not_fitted_as_unchanged_ground(tmp_path, image, collar):
    mask = mapped(tmp_path, np.where(collar, 0, image).astype(image.dtype))
    assert (mask[collar] == 255).all()
    assert (mask[~collar] == 255).mean() < 0.01
    assert kappa(mask[~collar] == 1, FIRE[~collar]) > 0.95


@pytest.mark.parametrize(
    "image",
    [
        DNBR * FIRE,
        DNBR * (DNBR > 0.03),
        DNBR.clip(0),
        RNG.normal(3, 1, SHAPE) * ~FRAME,
        (90 - np.hypot(ROWS - 120, COLS - 140)).clip(0),
    ],
    ids=["patch", "small values cut", "negative values cut", "wide patch", "smooth heap"],
)
def test_zero_where_nothing_changed_is_a_measurement(tmp_path, image):
    assert (mapped(tmp_path, image.astype("float32"))[image == 0] == 0).mean() > 0.98
