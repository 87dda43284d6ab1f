"""What every satellite product offers: named bands in reflectance, and a cloud layer."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from geochange.config.inputs import Mask
from geochange.errors import InputError
from geochange.sources.band_names import SENSOR_BANDS, common_name
from geochange.sources.products.files import ProductFiles
from geochange.sources.raster import Raster, read_headers

DEFAULT_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")


@dataclass(frozen=True)
class ProductBand:
    """One band's file. Reflectance is stored * scale + offset."""

    name: str
    path: str
    scale: float
    offset: float
    nodata: float | None = 0
    index: int = 0  # in the file


class Product(ABC):
    sensor: str | None  # a key of SENSOR_BANDS
    level: int  # 1 at the top of the atmosphere, 2 at the surface
    time: dt.datetime | None = None

    def __init__(self, files: ProductFiles) -> None:
        self._files = files
        self.files: tuple[str, ...] = (str(files.local),)  # that are read beside the bands

    @abstractmethod
    def bands(self, names: Sequence[str | int] | None = None) -> tuple[ProductBand, ...]:
        """The bands with these names or numbers: red, B04 and 4 are one band of Sentinel-2."""

    @property
    @abstractmethod
    def mask(self) -> Mask | None:
        """The product's own cloud layer. If it should have one and the file is missing, that is an error."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What a run should tell its user about how the product was read."""
        return ()

    @property
    def may_have_fill(self) -> bool:
        return True

    @property
    def is_offset_known(self) -> bool:
        """False where a host may have taken the listed offset out of the pixels."""
        return False

    @property
    def version(self) -> str | None:
        """What stands for its files on a server, in telling whether a result is up to date."""
        return None

    def headers(self, paths: Sequence[str]) -> list[Raster]:
        return read_headers(paths)

    def _codes(self, names: Sequence[str | int], listed: Collection[str]) -> list[str]:
        """The sensor's code, such as B4, for each name."""
        offered = {name: code for code, name in SENSOR_BANDS[str(self.sensor)].items() if code in listed}
        codes = []
        for name in map(str, names):
            common = common_name(f"B{name}" if name.isdecimal() else name, self.sensor)
            if common not in offered:
                choices = ", ".join(f"{other} ({code})" for other, code in offered.items()) or "none"
                raise InputError(f"{self._files} lists no reflectance band {name}. Choose from: {choices}.")
            if offered[common] in codes:
                raise InputError(f"{self._files}: the band {common} is chosen twice. List it once.")
            codes.append(offered[common])
        return codes

    def _band_file(self, code: str, *spellings: str) -> str:
        return self._file(f"band {code}", spellings, "choose other bands with --bands")

    def _mask_file(self, layer: str, *spellings: str) -> str:
        return self._file(f"the cloud layer {layer}", spellings, "set mask: none for this date")

    def _file(self, what: str, spellings: Sequence[str], otherwise: str) -> str:
        for relative in spellings:
            if found := self._files.find(relative):
                return found
        named = f", {spellings[0]}," if spellings else ""
        raise InputError(f"{self._files}: the file of {what}{named} is missing. Download it, or {otherwise}.")

    def _number(self, key: str, text: str | None) -> float:
        try:
            return float(text or "")
        except ValueError:
            raise self._damaged(f"it has no number for {key}") from None

    def _damaged(self, cause: object) -> InputError:
        return InputError(f"{self._files} is damaged: {cause}. Download the product again.")
