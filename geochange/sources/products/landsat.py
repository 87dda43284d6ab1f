"""Landsat 4 to 9 products of Collection 2, at Level 1 or 2."""

import json
import math
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from geochange.config.inputs import Mask
from geochange.errors import InputError
from geochange.sources.acquisitions import time_in
from geochange.sources.band_names import SENSOR_BANDS
from geochange.sources.products.files import ProductFiles
from geochange.sources.products.product import DEFAULT_BANDS, Product, ProductBand

METADATA = re.compile(r"(?!\._).*_MTL\.(txt|xml|json)", re.IGNORECASE)

_SENSORS = {"OLI_TIRS": "Landsat OLI", "OLI": "Landsat OLI", "TM": "Landsat TM", "ETM": "Landsat TM"}
# A Level 2 file holds both groups, with the same keys.
_SCALING_GROUPS = {1: "LEVEL1_RADIOMETRIC_RESCALING", 2: "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"}
_BY_HAND = "List its band files instead, as in bands: {red: B4.TIF, nir: B5.TIF}."

Groups = dict[str, dict[str, str]]


class Landsat(Product):
    def __init__(self, files: ProductFiles) -> None:
        super().__init__(files)
        try:
            self._groups = _parse(files.read_metadata(), files.metadata_name.lower())
        except (ValueError, AttributeError, KeyError, TypeError, ElementTree.ParseError) as error:
            raise self._damaged(error) from None
        if "PRODUCT_METADATA" in self._groups or "L1_METADATA_FILE" in self._groups:
            raise InputError(f"{files} is of Landsat Collection 1 or older. Download Collection 2. Or: {_BY_HAND}")
        self._contents = self._groups.get("PRODUCT_CONTENTS", {})
        self.level = 2 if self._text("PRODUCT_CONTENTS", "PROCESSING_LEVEL").startswith("L2") else 1
        instrument = self._text("IMAGE_ATTRIBUTES", "SENSOR_ID")
        if instrument not in _SENSORS:
            raise InputError(f"{files} is from the {instrument} sensor, not TM, ETM+ or OLI. {_BY_HAND}")
        self.sensor = _SENSORS[instrument]
        taken = self._groups["IMAGE_ATTRIBUTES"]
        self.time = time_in(f"{taken.get('DATE_ACQUIRED')}T{taken.get('SCENE_CENTER_TIME')}")

    def bands(self, names: Sequence[str | int] | None = None) -> tuple[ProductBand, ...]:
        common = SENSOR_BANDS[str(self.sensor)]
        files = {code: file for code in common if (file := self._contents.get(f"FILE_NAME_BAND_{code[1:]}"))}
        return tuple(
            ProductBand(common[code], self._band_file(code, files[code]), *self._scaling(code))
            for code in self._codes(names or DEFAULT_BANDS, files)
        )

    @property
    def mask(self) -> Mask:
        by_convention = self._files.metadata_name.rpartition("_")[0] + "_QA_PIXEL.TIF"
        name = self._contents.get("FILE_NAME_QUALITY_L1_PIXEL", by_convention)
        return Mask(path=self._mask_file("QA_PIXEL", name), kind="landsat_qa")

    def _scaling(self, code: str) -> tuple[float, float]:
        group = _SCALING_GROUPS[self.level]
        scale, offset = (self._value(group, f"REFLECTANCE_{term}_BAND_{code[1:]}") for term in ("MULT", "ADD"))
        if self.level == 2:
            return scale, offset
        # Level 1 leaves out the height of the sun, which would make every winter scene darker than a summer one.
        sun = math.sin(math.radians(self._value("IMAGE_ATTRIBUTES", "SUN_ELEVATION")))
        if not sun > 0:
            raise InputError(f"{self._files} was taken at night, so it has no reflectance. Choose a daytime scene.")
        return scale / sun, offset / sun

    def _text(self, group: str, key: str) -> str:
        if key not in self._groups.get(group, {}):
            raise self._damaged(f"it has no {key} in {group}")
        return self._groups[group][key]

    def _value(self, group: str, key: str) -> float:
        return self._number(key, self._text(group, key))


def _parse(data: bytes, name: str) -> Groups:
    if name.endswith(".xml"):
        return {group.tag: {key.tag: key.text or "" for key in group} for group in ElementTree.fromstring(data)}
    if name.endswith(".json"):
        (root,) = json.loads(data).values()
        return {group: {key: str(value) for key, value in keys.items()} for group, keys in root.items()}
    groups: Groups = {}
    keys: dict[str, str] = {}
    for line in data.decode("utf-8-sig").splitlines():
        key, _, value = (part.strip(' \t"') for part in line.partition("="))
        if key == "GROUP":
            keys = groups.setdefault(value, {})
        else:
            keys[key] = value
    return groups
