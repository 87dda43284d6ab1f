"""From the planes of an optical pair to its difference image: texture, surroundings, and what cloud hides."""

import numpy as np

from geochange.core import clouds, surroundings, texture
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.magnitude import CALMEST, STRONGEST
from geochange.core.pixels import Bytes, Floats
from geochange.core.texture import Texture
from geochange.core.validity import Cause

HALO_WITHOUT_FLAGS = texture.HALO + surroundings.HALO
HALO = max(HALO_WITHOUT_FLAGS, clouds.HALO)


def optical_image(
    planes: Floats, has_flags: bool, textured: Texture | None = None, likeness: float = 0.5
) -> tuple[Floats, Bytes | None]:
    """The planes are the magnitude, then each date's grey if it is `textured`, and last any cloud flags."""
    valid, magnitude, causes = nan_as_zero(planes), planes[0], None
    if textured:
        magnitude *= textured.stress(planes[1:3], valid)
    if has_flags and clouds.may_hide_ground(flags := planes[-1].astype(np.uint8)).any():
        causes = clouds.hidden(flags, valid) * np.uint8(Cause.CLOUD)
    magnitude.clip(CALMEST, STRONGEST, out=magnitude)
    return missing_as_nan(surroundings.with_surroundings(magnitude, valid, likeness=likeness), valid), causes
