"""The quality layers that are known by name, and the classes that each removes."""

import re
from dataclasses import dataclass
from typing import Literal

MaskKind = Literal["sentinel2_scl", "landsat_qa", "hls_fmask"]


@dataclass(frozen=True)
class QualityLayer:
    name: str  # as its producer calls the band or file
    uses_bits: bool
    classes: dict[str, tuple[int, ...]]


MASK_KINDS: dict[MaskKind, QualityLayer] = {
    "sentinel2_scl": QualityLayer(
        "SCL", False, {"fill": (0,), "defective": (1,), "shadow": (3,), "cloud": (8, 9), "cirrus": (10,), "snow": (11,)}
    ),
    "landsat_qa": QualityLayer(
        "QA_PIXEL", True, {"fill": (0,), "adjacent": (1,), "cirrus": (2,), "cloud": (3,), "shadow": (4,), "snow": (5,)}
    ),
    "hls_fmask": QualityLayer("Fmask", True, {"cloud": (1,), "adjacent": (2,), "shadow": (3,), "snow": (4,)}),
}


def kind_named_in(name: str) -> MaskKind | None:
    """The kind that a band or file name gives away, as T33TUM_SCL_20m.jp2 does."""
    name = name.partition("?")[0].rpartition("/")[2]
    for kind, layer in MASK_KINDS.items():
        if re.search(rf"(?<![a-z]){layer.name}(?![a-z])", name, re.IGNORECASE):
            # The stand-alone Fmask program writes class numbers, not the bits of HLS.
            return kind if kind != "hls_fmask" or name.lower() == "fmask" or "HLS" in name.upper() else None
    return None
