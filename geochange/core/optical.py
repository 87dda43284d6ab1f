"""From the magnitude of each pixel of an optical pair, and its cloud flags, to the difference image."""

import numpy as np

from geochange.core import clouds, surroundings
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.magnitude import CALMEST, STRONGEST
from geochange.core.pixels import Bytes, Flags, Floats
from geochange.core.validity import Cause

HALO = max(surroundings.HALO, clouds.HALO)


def optical_planes(magnitude: Floats, cloud_flags: Bytes | None, valid: Flags) -> Floats:
    magnitude.clip(CALMEST, STRONGEST, out=magnitude)
    return missing_as_nan(magnitude[None] if cloud_flags is None else np.stack([magnitude, cloud_flags]), valid)


def optical_image(planes: Floats) -> tuple[Floats, Bytes | None]:
    valid, causes = nan_as_zero(planes), None
    if len(planes) > 1 and clouds.may_hide_ground(flags := planes[1].astype(np.uint8)).any():
        causes = (clouds.hidden(flags) & valid) * np.uint8(Cause.CLOUD)
    return missing_as_nan(surroundings.with_surroundings(planes[0], valid), valid), causes
