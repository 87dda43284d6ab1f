"""An item's assets as rasters. Those on a server are planned from what the item says, without a request."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import urlsplit

from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.io import DatasetReader

from geochange.errors import InputError
from geochange.grid import SAME_PLACE, Grid
from geochange.sources.gdal import LISTING, applied, current_settings, is_remote
from geochange.sources.raster import Raster, StoredBand, read_header
from geochange.sources.remote import forget
from geochange.sources.stac import signing
from geochange.sources.stac.item import Item, Json, resolved

_COPERNICUS = {"AWS_S3_ENDPOINT": "eodata.dataspace.copernicus.eu", "AWS_VIRTUAL_HOSTING": "FALSE"}
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_S3_ENDPOINT")
_WIDE = 10_000  # pixels: Sentinel-2's finest bands, which have the larger tiles


@dataclass(frozen=True, eq=False)
class AssetRaster(Raster):
    """Its path never holds a signature: each process asks for its own when it reads."""

    needs_signing: bool = False

    @property
    def address(self) -> str:
        return signing.signed(self.path) if self.needs_signing else self.path

    def renew(self) -> None:
        if self.needs_signing:
            signing.forget_tokens()

    def refuse_other(self, dataset: DatasetReader) -> None:
        corners = (0, 0), (self.grid.width, self.grid.height)
        drift = max(math.dist(~self.grid.transform @ dataset.transform @ corner, corner) for corner in corners)
        if dataset.shape != self.grid.window.shape or dataset.count != len(self.bands) or drift > 10 * SAME_PLACE:
            raise InputError(f"{self.label} does not have the grid or the bands that its item gives. Tell its host.")


def band_fields(asset: Json) -> list[Json]:
    """What is said of each band, in the spellings of STAC 1.0 and 1.1 alike, without their prefixes."""
    lists = [asset.get(key) or [] for key in ("eo:bands", "raster:bands", "bands")]
    count = max(1, *map(len, lists))
    merged = [[asset, *(listed[index] for listed in lists if index < len(listed))] for index in range(count)]
    return [{key.rpartition(":")[2]: value for part in parts for key, value in part.items()} for parts in merged]


def href_of(item: Item, asset: Json) -> str:
    href = resolved(asset["href"], item.found_at if not urlsplit(item.found_at).netloc else item.location)
    return signing.unsigned(href) if item.needs_signing else href


def raster_of(item: Item, asset: Json, usual_dtype: str | None) -> Raster:
    if not is_remote(href := href_of(item, asset)):
        return read_header(href)
    forget(href)
    settings = {LISTING: "EMPTY_DIR"} | _settings(item, asset, href)
    dtypes = [band.get("data_type") or usual_dtype for band in band_fields(asset)]
    own: dict[str, Any] = {
        "files": (href,),
        "signatures": {},
        "settings": settings,
        "needs_signing": item.needs_signing,
    }
    own["file_bytes"] = asset.get("file:size")
    if usual_dtype and (grid := _grid(item, asset)):
        bands = tuple(StoredBand(None, str(dtype)) for dtype in dtypes)
        tile = 1024 if grid.width > _WIDE and not item.needs_signing else 512
        return AssetRaster(href, grid, bands, (tile, tile), **own)
    with applied(settings):
        header = read_header(signing.signed(href) if item.needs_signing else href)
    found = {field.name: getattr(header, field.name) for field in fields(header)} | own
    found["path"] = href
    return AssetRaster(**found)


def _grid(item: Item, asset: Json) -> Grid | None:
    def get(*keys: str) -> object:
        return next((asset[key] for key in keys if asset.get(key)), None) or item.get(*keys)

    shape, transform = get("proj:shape"), get("proj:transform")
    if isinstance(shape, list) and isinstance(transform, list) and (crs := get("proj:code", "proj:epsg", "proj:wkt2")):
        with suppress(CRSError, TypeError, ValueError), applied({}):
            height, width = map(int, shape)
            return Grid(height, width, Affine(*map(float, transform[:6])), CRS.from_user_input(crs).to_wkt())
    return None


def _settings(item: Item, asset: Json, href: str) -> dict[str, str]:
    """Nothing is charged to a user's account unless they ask for it."""
    settings = current_settings()
    if href.startswith("s3://eodata/"):
        if not any(key in settings for key in _CREDENTIALS):
            raise InputError(
                f"{item.id} is in the Copernicus Data Space, which needs an account. "
                "Put its S3 keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        return _COPERNICUS | settings
    pays = asset.get("storage:requester_pays", item.get("storage:requester_pays"))
    if href.startswith("s3://") and pays and "AWS_REQUEST_PAYER" not in settings:
        raise InputError(
            f"{item.id} is in a bucket that charges whoever reads it. To pay with your AWS account, set "
            "AWS_REQUEST_PAYER=requester. Or use the catalog planetary-computer."
        )
    return settings
