"""A STAC item, and what hosts say of it under their different keys."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import shapely
import shapely.errors
import shapely.geometry

from geochange.config.secrets import redact
from geochange.errors import InputError

Json = Mapping[str, Any]

PLANETARY_COMPUTER = "planetarycomputer.microsoft.com"
_ON_A_SERVER = ("http", "https", "s3", "gs", "az")
_SENSORS = {
    r"hls\.s30|sentinel.?2": "Sentinel-2",
    r"hls\.l30|landsat.?[89]": "Landsat OLI",
    r"landsat.?[457]": "Landsat TM",
}


def resolved(href: str, base: str) -> str:
    """A link as seen from the document at `base`. One on a server cannot lead to this machine's files."""
    scheme = urlsplit(href).scheme
    if scheme in _ON_A_SERVER:
        return href
    if urlsplit(base).scheme:
        if scheme:
            raise InputError(f"{redact(base)} links to {redact(href)}, which is not on a server. Tell its publisher.")
        return urljoin(base, href)
    return unquote(urlsplit(href).path) if scheme == "file" else str(PurePosixPath(base).parent / href)


def links(document: Json, *relations: str) -> list[str]:
    return [link["href"] for link in document.get("links") or () if link.get("rel") in relations]


@dataclass(frozen=True, eq=False)
class Item:
    """`found_at` is the document that held it."""

    json: Json
    found_at: str

    def get(self, *keys: str) -> Any:
        """The first of these properties that it has."""
        return next((value for key in keys if (value := self.json["properties"].get(key)) is not None), None)

    @property
    def id(self) -> str:
        return str(self.json["id"])

    @property
    def collection(self) -> str:
        return str(self.json.get("collection") or "")

    @cached_property
    def location(self) -> str:
        return next((href for href in links(self.json, "self") if urlsplit(href).netloc), self.found_at)

    @cached_property
    def label(self) -> str:
        location = redact(self.location)
        return location if self.id in location else f"{location}#{self.id}"

    @cached_property
    def time(self) -> dt.datetime:
        time = dt.datetime.fromisoformat(self.get("datetime", "start_datetime"))
        return time.astimezone(dt.UTC).replace(tzinfo=None) if time.tzinfo else time

    @cached_property
    def footprint(self) -> shapely.Geometry | None:
        """In degrees."""
        try:
            return shapely.make_valid(shapely.geometry.shape(self.json["geometry"]))
        except (KeyError, AttributeError, TypeError, ValueError, shapely.errors.ShapelyError):
            return None

    @cached_property
    def sensor(self) -> str | None:
        said = (self.id if self.is_hls else f"{self.get('platform')} {self.get('constellation')}").lower()
        return next((sensor for pattern, sensor in _SENSORS.items() if re.search(pattern, said)), None)

    @property
    def is_hls(self) -> bool:
        return self.id.upper().startswith(("HLS.S30", "HLS.L30"))

    @property
    def is_rtc(self) -> bool:
        """Radar with radiometric terrain correction, which its publishers store as power."""
        return bool(re.search(r"(?<![a-z])rtc(?![a-z])", f"{self.collection} {self.id}".lower()))

    @property
    def level(self) -> int:
        """1 at the top of the atmosphere."""
        kind = str(self.get("s2:product_type", "product:type", "landsat:correction") or "")
        return 1 if self.sensor and (kind == "S2MSI1C" or kind.startswith("L1")) else 2

    @property
    def baseline(self) -> float | None:
        """Of Sentinel-2's processing."""
        found = re.fullmatch(r"\d\d?\.\d\d?", str(self.get("s2:processing_baseline", "processing:version")))
        return float(found[0]) if found and self.sensor == "Sentinel-2" and not self.is_hls else None

    @property
    def needs_signing(self) -> bool:
        """Also true of an item that was saved from there."""
        hrefs = [self.found_at, *links(self.json, "self", "root", "collection", "parent")]
        return any(urlsplit(href).hostname == PLANETARY_COMPUTER for href in hrefs)

    @property
    def acquisition(self) -> tuple[str, ...]:
        """The same for every processing of one tile of one pass."""
        tile = self.get("grid:code", "s2:mgrs_tile") or [self.get(f"landsat:wrs_{part}") for part in ("path", "row")]
        take = str(self.get("s2:datatake_id", "eopf:datatake_id")).partition("_N")[0]
        if tile == [None, None] or (take == "None" and not self.get("landsat:wrs_path")):
            return self.collection, self.id
        return str(self.get("platform")).lower(), str(tile), take, str(self.time.date())

    @property
    def recency(self) -> tuple[float, str, str, str]:
        made = self.get("s2:generation_time", "processing:datetime", "landsat:product_generated", "created")
        return self.baseline or 0, str(made or ""), str(self.get("updated") or ""), self.id
