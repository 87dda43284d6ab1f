"""Reading STAC documents: the pages of an API's search, or every item under a static catalog or in a file."""

from __future__ import annotations

import itertools
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from pystac import STACError, STACTypeError
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from geochange.config.inputs import MAX_SCENES
from geochange.config.periods import Period
from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.remote import concurrently
from geochange.sources.stac.item import Item, Json, links, resolved

MAX_DOCUMENTS = 20_000  # of a static catalog
_PAGE = 100
_SECONDS = 60
_RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None)


class Documents:
    """What lies at one address."""

    def __init__(self, address: str) -> None:
        self.address, self.label = address, redact(address)
        self._io = StacApiIO(timeout=_SECONDS, max_retries=_RETRY)
        self._root = self._read(address)

    @property
    def is_api(self) -> bool:
        return bool(urlsplit(self.address).netloc and links(self._root, "search"))

    @cached_property
    def _client(self) -> Client:
        return Client.open(self.address, stac_io=self._io)

    def search(
        self, collections: Sequence[str], box: tuple[float, ...] | None, period: Period | None, most: int | None = None
    ) -> list[Item]:
        """The first `most` items, or else all of them. Clouds are left to the caller: APIs differ in how to ask."""
        days = period and f"{period.first}T00:00:00Z/{period.last}T23:59:59.999Z"
        items: list[Item] = []
        with _explained(self.address), warnings.catch_warnings(action="ignore"):
            search = self._client.search(collections=list(collections), bbox=box, datetime=days, limit=most or _PAGE)
            for page in search.pages_as_dicts():
                items += [_item(feature, self.address) for feature in page["features"]]
                if most:
                    return items[:most]
                matched = page.get("numberMatched") or (page.get("context") or {}).get("matched") or 0
                if max(matched, len(items)) > MAX_SCENES:
                    count = f"{matched:,}" if matched > MAX_SCENES else f"more than {MAX_SCENES:,}"
                    raise InputError(
                        f"{self.label} has {count} scenes of this area in {period}, and the limit is {MAX_SCENES:,} "
                        "for a side. Shorten the range, or split the area into a batch."
                    )
        return items

    def items(self, collections: Sequence[str]) -> list[Item]:
        """Of a static catalog, an item or an item collection. Other collections than those named are not entered."""
        items, seen, level = [], {self.address}, [(self.address, self._root)]
        while level:
            below = []
            for address, document in level:
                with _explained(address):
                    if document["type"] in ("Feature", "FeatureCollection"):
                        items += [_item(feature, address) for feature in document.get("features", [document])]
                        continue
                    is_other = document["type"] == "Collection" and collections and document["id"] not in collections
                    relations = ("child",) if is_other and address != self.address else ("child", "item")
                    below += [_normal(resolved(href, address)) for href in links(document, *relations)]
            seen.update(below := [address for address in dict.fromkeys(below) if address not in seen])
            if len(seen) > MAX_DOCUMENTS:
                raise InputError(
                    f"{self.label} has more than the limit of {MAX_DOCUMENTS:,} documents. Give one of its children."
                )
            level = list(zip(below, concurrently(self._read, below), strict=True))
        if not items and links(self._root, "items"):
            raise InputError(f"{self.label} is one collection of an API. Give the API's own address, and collection.")
        return items

    def _read(self, address: str) -> Json:
        with _explained(address):
            text = self._io.read_text(address) if urlsplit(address).netloc else Path(address).read_bytes()
            document: Json = json.loads(text)
            if document.get("type", "Catalog") not in ("Catalog", "Collection", "Feature", "FeatureCollection"):
                raise ValueError(f"its type is {document['type']}")
            return {"type": "Catalog", **document}


def _normal(address: str) -> str:
    """So that links which lead round in a circle are seen to."""
    return address if urlsplit(address).netloc else str(Path(address).resolve())


def _item(feature: Json, address: str) -> Item:
    item = Item(feature, address)
    for key in itertools.filterfalse(feature.get, ("id", "properties")):
        raise ValueError(f"an item has no {key}")
    if not item.get("datetime", "start_datetime") or not item.time:
        raise ValueError(f"the item {item.id} has no datetime")
    return item


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except (APIError, OSError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:300]
        cause = f"status {status} {cause}".strip() if (status := getattr(error, "status_code", None)) else cause
        fix = "Check the address, the collection and the network." if urlsplit(address).netloc else "Check the path."
        raise InputError(redact(f"Cannot read the catalog {address} ({cause}).\n{fix}")) from None
    except (ValueError, KeyError, TypeError, AttributeError, NotImplementedError, STACError, STACTypeError) as error:
        raise InputError(redact(f"{address} is not a STAC catalog, API or item that can be read: {error}")) from None
