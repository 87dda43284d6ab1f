"""Small jobs to review."""

import numpy as np
import scenes

SHAPE = 160, 200
ROOF, CROP = np.s_[20:60, 30:80], np.s_[90:140, 110:170]
PIPELINE = """\
# My own words
before: before.tif   # the earlier one
after: after.tif
output:
  mask: out/change.tif
"""


def two_changes(folder, shape=SHAPE, text=PIPELINE, **profile):
    """A new roof, a harvest, and nodata in the last rows. Returns the pipeline."""
    before, after, _ = scenes.optical(shape=shape, changed=0)
    after = after.astype(int)
    after[:, *ROOF] += np.array([-600, 700, 900, 600])[:, None, None]
    after[:, *CROP] += np.array([500, -600, 400, -700])[:, None, None]
    after[:, -6:] = 0
    profile = {"nodata": 0, "names": ("blue", "green", "red", "nir")} | profile
    scenes.write_pair(folder, before, after.astype("uint16"), **profile)
    (folder / "job.yaml").write_text(text)
    return folder / "job.yaml"


def radar_series(folder, keys):
    """Twenty monthly scenes, in which ROOF falls by 6 dB from September 2024 on."""
    rng = np.random.default_rng(0)
    land = 0.1 * np.exp(0.4 * scenes.texture(rng, (80, 100), 3))
    for month in np.arange("2023-05", "2025-01", dtype="datetime64[M]"):
        power = land * rng.gamma(8, 1 / 8, land.shape)
        power[ROOF] /= 4 if str(month) >= "2024-09" else 1
        scenes.write(folder / f"s/{month}-10.tif", power.astype("float32"))
    (folder / "job.yaml").write_text(f"{keys}\nsar: power\noutput: {{mask: out/change.tif}}\n")
    return folder / "job.yaml"
