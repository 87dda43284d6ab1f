"""From the planes of an optical pair to its difference image: texture, surroundings, and what cloud hides."""

import math

import numpy as np

from geochange.core import clouds, guided, surroundings, texture
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.magnitude import CALMEST, STRONGEST
from geochange.core.pixels import Bytes, Floats
from geochange.core.texture import Texture
from geochange.core.validity import Cause

HALO = max(surroundings.HALO, clouds.HALO)
TEXTURED_HALO = max(guided.HALO + guided.STEP * math.ceil(texture.HALO / guided.STEP), HALO)


def optical_image(
    planes: Floats, has_flags: bool, textured: Texture | None = None, likeness: float | None = None
) -> tuple[Floats, Bytes | None]:
    """The planes are the magnitude, then each date's grey if it is `textured`, and last any cloud flags."""
    valid, magnitude, causes = nan_as_zero(planes), planes[0], None
    greys = planes[1:3] if textured else None
    if textured:
        magnitude *= textured.stress(planes[1:3], valid)
    if has_flags and clouds.may_hide_ground(flags := planes[-1].astype(np.uint8)).any():
        causes = clouds.hidden(flags, valid) * np.uint8(Cause.CLOUD)
    magnitude.clip(CALMEST, STRONGEST, out=magnitude)
    image = surroundings.with_surroundings(magnitude, valid, likeness=likeness, greys=greys)
    return missing_as_nan(image, valid), causes
