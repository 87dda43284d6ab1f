"""What the engine promises to any fitted stage, shown with one whose answer is known."""

from dataclasses import dataclass

import numpy as np
import pytest
import scenes
from scipy import ndimage

import geochange
from geochange.core.difference import Difference
from geochange.core.validity import Cause
from geochange.workflow import fit

HALO, BRIGHT = 40, 60_000


@dataclass(frozen=True, eq=False)
class Spreading(Difference):
    """The largest rise within the halo. What lies near a very bright pixel is set aside as cloud."""

    def planes(self, pixels):
        return np.where(pixels.valid, [pixels.after[0] - pixels.before[0], pixels.after[0]], np.float32(np.nan))

    def image(self, planes):
        rise, brightness = ndimage.maximum_filter(np.nan_to_num(planes), (1, 2 * HALO + 1, 2 * HALO + 1))
        return rise, np.uint8(Cause.CLOUD) * (brightness >= BRIGHT)

    def delta(self, pixels):
        return self.planes(pixels)[:1]


@pytest.mark.parametrize("chunk", [1, 4096])
@pytest.mark.usefixtures("narrow_cells")
def test_a_stage_sees_its_halo_and_may_set_pixels_aside(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(fit, "learn", lambda *_: Spreading(halo=HALO))
    before = np.random.default_rng(0).integers(100, 200, (1, 700, 1200), "uint16")
    after = before.copy()
    after[0, [255, 500, 30], [511, 1030, 990]] = 5000
    after[0, 230, 1000], after[0, 200:240, 940:980] = BRIGHT, 0
    paths = scenes.write_pair(tmp_path, before, after, nodata=0)
    result = geochange.detect(*paths, decision={"threshold": 1000}, context={"beta": 0}, compute={"chunk": chunk})

    risen, cloud = (ndimage.maximum_filter(flags, 2 * HALO + 1) for flags in (after[0] == 5000, after[0] == BRIGHT))
    missing = after[0] == 0
    np.testing.assert_array_equal(result.mask, np.where(cloud | missing, 255, risen))
    np.testing.assert_array_equal(np.isnan(result.delta[0]), cloud | missing)
    causes = result.summary.nodata_by_cause
    assert (causes["missing"], causes["cloud"]) == (missing.sum(), (cloud & ~missing).sum())
