"""A STAC item as a product: named bands in reflectance or backscatter, and a cloud layer."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from geochange.config.inputs import Mask
from geochange.config.mask_kinds import MaskKind
from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.band_names import SENSOR_BANDS, band_in_file_name, canonical, common_name, ground_bands
from geochange.sources.gdal import is_remote
from geochange.sources.products.product import DEFAULT_BANDS, Product, ProductBand
from geochange.sources.products.sentinel2 import is_impossibly_dark
from geochange.sources.raster import Raster, read_header
from geochange.sources.remote import concurrently
from geochange.sources.stac.assets import band_fields, href_of, raster_of
from geochange.sources.stac.item import Item, Json

_NOT_DATA = {"thumbnail", "overview", "visual", "metadata"}
_RASTER = re.compile(r"tiff|jp2|\.tif$|\.vrt$", re.IGNORECASE)
_LAYERS: dict[str, tuple[MaskKind, str]] = {
    "scl": ("sentinel2_scl", "uint8"),
    "qa_pixel": ("landsat_qa", "uint16"),
    "fmask": ("hls_fmask", "uint8"),
}
_AT_10_M = {"blue", "green", "red", "nir"}
_FIRST_WITH_OFFSET = 4.0  # Sentinel-2's baseline


class Storage(NamedTuple):
    dtype: str | None = None
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None


class Offer(NamedTuple):
    """One band of one asset."""

    asset: Json
    index_in_asset: int
    said: Json


class ItemProduct(Product):
    def __init__(self, item: Item) -> None:
        self._item, self.sensor, self.level, self.time = item, item.sensor, item.level, item.time
        self.files = () if is_remote(item.found_at) else (item.found_at,)
        self._assets: dict[str, tuple[Json, str | None]] = {}  # by href, with their usual type
        self._rasters: dict[str, Raster] = {}

    @cached_property
    def _usual(self) -> Storage:
        """How the mission stores its bands, for items that do not say."""
        item = self._item
        if item.is_hls:
            return Storage("int16", 1e-4, 0.0, -9999)
        if item.baseline is not None:
            return Storage("uint16", 1e-4, -0.1 if item.baseline >= _FIRST_WITH_OFFSET else 0.0, 0)
        if item.sensor and str(item.get("landsat:correction")).startswith("L2"):
            return Storage("uint16", 2.75e-5, -0.2, 0)
        return Storage("float32") if item.is_rtc and item.get("s1:datatake_id") else Storage()

    @property
    def may_have_fill(self) -> bool:
        return self._usual.nodata is None

    @property
    def is_offset_known(self) -> bool:
        """Earth Search has items that say that the offset is still in their pixels, when it is not."""
        return self._item.get("earthsearch:boa_offset_applied") is not False or not self._usual.offset

    @property
    def version(self) -> str:
        hrefs = sorted(redact(str(asset.get("href"))) for asset in self._item.json.get("assets", {}).values())
        return ascii((self._item.id, self._item.recency, hrefs))

    @cached_property
    def _offers(self) -> dict[str, list[Offer]]:
        """By common name. A band may come at several pixel sizes."""
        offers = defaultdict(list)
        known = {*SENSOR_BANDS.get(self.sensor or "", {}).values(), "nir08", *_LAYERS}
        for key, asset in self._item.json.get("assets", {}).items():
            is_raster = _RASTER.search(asset.get("type") or redact(asset.get("href", "")))
            if not is_raster or _NOT_DATA.intersection(asset.get("roles") or ()) or re.match("visual|TCI|.*-jp2$", key):
                continue
            for index, said in enumerate(bands := band_fields(asset)):
                own = said.get("common_name") or said.get("name")
                if len(bands) > 1:
                    own = own or f"{key} {index + 1}"
                elif common_name(key, self.sensor) in known or not own:
                    own = band_in_file_name(key) or key
                offers[common_name(own, self.sensor)].append(Offer(asset, index, said))
        if "nir08" in offers and ("nir" not in offers or self._item.is_hls):  # HLS adjusts B8A to Landsat's
            offers["nir"] = offers["nir08"]
        return dict(offers)

    def bands(self, names: Sequence[str | int] | None = None) -> tuple[ProductBand, ...]:
        if "grd" in self._item.collection.lower() and not self._item.is_rtc:
            raise InputError(f"{self._item.id} is radar without terrain correction. Use an RTC collection.")
        spelt = [f"B{name}" if str(name).isdecimal() else str(name) for name in names or self._usual_bands()]
        wanted = [common_name(name, self.sensor) for name in spelt]
        for name in (name for name, common in zip(spelt, wanted, strict=True) if common not in self._offers):
            choices = ", ".join(self._offers) or "none"
            raise InputError(f"{self._item.label} has no band {name}. Choose with bands, from: {choices}.")
        # As in a SAFE folder: beside bands of 20 m, the near infrared of 20 m is a quarter of the reading.
        size = 10 if _AT_10_M.issuperset(wanted) else 20
        is_narrow = size == 20 and self.sensor == "Sentinel-2" and "nir08" in self._offers.keys() - wanted
        is_narrow &= "B8" not in map(canonical, spelt)
        offers = [self._offer("nir08" if name == "nir" and is_narrow else name, size) for name in wanted]
        return tuple(map(self._band, wanted, offers))

    def _usual_bands(self) -> list[str]:
        if usual := [name for name in (*DEFAULT_BANDS, "VV", "VH", "HH", "HV") if name in self._offers]:
            return usual
        names = list(self._offers)
        if not (ground := [names[position] for position in ground_bands(names)]):
            raise InputError(f"{self._item.label} has no GeoTIFF or JPEG 2000 asset to compare.")
        return ground

    def _offer(self, name: str, size: int) -> Offer:
        def pixel_size(offer: Offer) -> float:
            return float(offer.said.get("gsd") or offer.said.get("spatial_resolution") or size)

        return min(self._offers[name], key=lambda offer: abs(pixel_size(offer) - size))

    def _href(self, offer: Offer, dtype: str | None) -> str:
        self._assets[href := href_of(self._item, offer.asset)] = offer.asset, dtype
        return href

    def _band(self, name: str, offer: Offer) -> ProductBand:
        said, usual, href = offer.said, self._usual, self._href(offer, self._usual.dtype)
        stored = self.headers([href])[0].bands
        if len(stored) != len(band_fields(offer.asset)):
            raise InputError(f"{self._item.label} does not list the {len(stored)} bands of {redact(href)} in eo:bands.")
        tagged = stored[offer.index_in_asset]
        if said.get("scale") is not None or said.get("offset") is not None:
            scale, offset = said.get("scale") or 1, said.get("offset") or 0
        else:
            scale, offset = (usual.scale, usual.offset) if usual.scale else (tagged.scale, tagged.offset)
        if usual.scale and self.sensor == "Sentinel-2" and offset and self._has_no_offset:
            offset = 0
        nodata = next((float(n) for n in (said.get("nodata"), usual.nodata, tagged.nodata) if n is not None), None)
        return ProductBand(name, href, float(scale), float(offset or 0), nodata, offer.index_in_asset)

    @cached_property
    def _has_no_offset(self) -> bool:
        """Earth Search declares an offset also where it has taken it out of the pixels."""
        if self._item.get("earthsearch:boa_offset_applied") or not self._usual.offset:
            return True
        dark = [] if self.is_offset_known else [name for name in ("blue", "swir2") if name in self._offers]
        rasters = self.headers([self._href(self._offer(name, 60), "uint16") for name in dark])
        return any(is_impossibly_dark(raster.address, raster.settings, 1e-4, -0.1) for raster in rasters)

    @property
    def mask(self) -> Mask | None:
        for name, (kind, dtype) in _LAYERS.items():
            if name in self._offers and (name != "fmask" or self._item.is_hls):
                href = self._href(self._offer(name, 20), dtype if self._usual.dtype else None)
                return Mask(path=href, kind=kind).model_copy(update={"path": href})
        return None

    @property
    def notes(self) -> tuple[str, ...]:
        if self.sensor and not self.mask:
            return (f"Items of {self._item.collection or 'this catalog'} have no known cloud layer to mask them.",)
        if not self.is_offset_known and self._has_no_offset:
            return (f"{self._item.id} lists an offset that its pixels have had removed, so it was not applied.",)
        return ()

    def headers(self, paths: Sequence[str]) -> list[Raster]:
        def header(path: str) -> Raster:
            return raster_of(self._item, *self._assets[path]) if path in self._assets else read_header(path)

        fresh = [path for path in dict.fromkeys(paths) if path not in self._rasters]
        self._rasters |= zip(fresh, concurrently(header, fresh), strict=True)
        return [self._rasters[path] for path in paths]
