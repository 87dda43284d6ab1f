"""Sentinel-2 L1C and L2A products in the SAFE layout."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from xml.etree import ElementTree

import numpy as np

from geochange.config.inputs import Mask
from geochange.sources.acquisitions import time_in
from geochange.sources.band_names import SENSOR_BANDS, canonical, common_name, common_names
from geochange.sources.gdal import current_settings, opened
from geochange.sources.products.files import ProductFiles
from geochange.sources.products.product import DEFAULT_BANDS, Product, ProductBand

METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml", re.IGNORECASE)

_BAND_IDS = tuple(SENSOR_BANDS["Sentinel-2"])  # band_id counts these from 0
_AT_10_M = {"B2", "B3", "B4", "B8"}
_IMAGE_FILE = re.compile(r".*_(B\d[\dA]|SCL)(?:_(\d\d)m)?")
_EXTENSIONS = (".jp2", ".tif", ".tiff")
# Haze correction leaves dark ground a little below zero, but never this much of a scene this far below.
_IMPOSSIBLE = (-0.015, 0.5), (-0.03, 0.1), (-0.06, 0.02)


class Sentinel2(Product):
    sensor = "Sentinel-2"

    def __init__(self, files: ProductFiles) -> None:
        super().__init__(files)
        self.level = 2 if "2A" in files.metadata_name.upper() else 1
        try:
            root = ElementTree.fromstring(files.read_metadata())
        except ElementTree.ParseError as error:
            raise self._damaged(error) from None
        self._images: dict[str, dict[int, str]] = defaultdict(dict)  # by band and pixel size, which L1C omits
        self._offsets: dict[str | None, float] = {}
        quantification = None
        for element in root.iter():
            tag, text = element.tag.rpartition("}")[2], (element.text or "").strip()
            if tag.startswith("IMAGE_FILE") and (image := _IMAGE_FILE.fullmatch(text)):
                self._images[canonical(image[1])][int(image[2] or 0)] = text
            elif tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"):
                self._offsets[element.get("band_id")] = self._number(tag, text)
            elif tag == "QUANTIFICATION_VALUE" or tag.endswith("BOA_QUANTIFICATION_VALUE"):
                quantification = text
            elif tag == "PRODUCT_START_TIME":
                self.time = time_in(text)
        self._quantification = self._number("QUANTIFICATION_VALUE", quantification)
        if not self._quantification > 0:
            raise self._damaged("its QUANTIFICATION_VALUE is not positive")

    def bands(self, names: Sequence[str | int] | None = None) -> tuple[ProductBand, ...]:
        names = names or DEFAULT_BANDS
        codes = self._codes(names, self._images)
        size = 10 if _AT_10_M.issuperset(codes) else 20
        if size == 20 and "B8A" not in codes and "B8A" in self._images:
            # B08 exists only at 10 m. Unless it was asked for by its code, the narrow band takes its place.
            codes = ["B8A" if common_name(str(n), None) == "nir" else c for n, c in zip(names, codes, strict=True)]
        return tuple(
            ProductBand(name, self._band_file(code, *self._spellings(code, size)), *self._scaling(code))
            for name, code in zip(common_names(codes, "Sentinel-2"), codes, strict=True)
        )

    @property
    def mask(self) -> Mask | None:
        if self.level == 1:
            return None
        return Mask(path=self._mask_file("SCL", *self._spellings("scl", 20)), kind="sentinel2_scl")

    @property
    def notes(self) -> tuple[str, ...]:
        if self.level == 1:
            return (f"{self._files} is Level 1C, which has no scene classification: its clouds are not masked.",)
        if self._offset_was_removed:
            return (f"{self._files} lists an offset that its pixels have had removed already, so it was not applied.",)
        return ()

    def _spellings(self, code: str, size: int) -> list[str]:
        """The names that the band's file may have, at the listed pixel size nearest to `size`."""
        images = self._images.get(code)
        if not images:
            return []
        nearest = min(images, key=lambda listed: abs(listed - size))
        return [images[nearest] + extension for extension in _EXTENSIONS]

    def _scaling(self, code: str) -> tuple[float, float]:
        return 1 / self._quantification, 0.0 if self._offset_was_removed else self._listed_offset(code)

    def _listed_offset(self, code: str) -> float:
        if not self._offsets:  # before baseline 04.00
            return 0.0
        band_id = str(_BAND_IDS.index(code))
        if band_id not in self._offsets:
            raise self._damaged(f"it lists offsets, but none for {code}")
        return self._offsets[band_id] / self._quantification

    @cached_property
    def _offset_was_removed(self) -> bool:
        """Some hosts subtract the offset when they convert the bands to GeoTIFF, and leave the metadata as it was."""
        return self.level == 2 and any(map(self._is_impossibly_dark, ("B4", "B2", "B12")))

    def _is_impossibly_dark(self, code: str) -> bool:
        """Over bright land only blue, or the short-wave infrared of water and snow, is dark enough to tell."""
        found = (self._files.find(name) for size in (60, 20, 10) for name in self._spellings(code, size))
        path = next(filter(None, found), None)
        if path is None or path.lower().endswith(".jp2") or not self._listed_offset(code):
            return False
        return is_impossibly_dark(path, current_settings(), 1 / self._quantification, self._listed_offset(code))


def is_impossibly_dark(path: str, settings: dict[str, str], scale: float, offset: float) -> bool:
    with opened(path, settings) as file:
        stored = file.read(1, out_shape=(min(file.height, 128), min(file.width, 128)))
    reflectance = stored[stored > 0] * scale + offset
    return any(np.count_nonzero(reflectance < low) > share * reflectance.size for low, share in _IMPOSSIBLE)
