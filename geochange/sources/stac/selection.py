"""The items that a side uses: those of its collection, area and days, clear enough, and each acquisition once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import shapely

from geochange.config.inputs import Catalog, Source
from geochange.config.periods import Period
from geochange.errors import InputError, PipelineError
from geochange.sources.listing import Entry, refuse_too_many
from geochange.sources.scene import OpenedSource
from geochange.sources.stac.documents import Documents
from geochange.sources.stac.item import Item
from geochange.sources.stac.product import ItemProduct

_SAME_GROUND = 0.9  # a tile that two ground stations received comes as two items, which are no duplicates


class Search:
    """One catalog, for one job. `area` is in degrees. If it `may_be_projected`, it counts only if it meets an item."""

    def __init__(self, catalog: Catalog, area: shapely.Geometry | None, may_be_projected: bool) -> None:
        self._catalog, self._documents, self._area = catalog, Documents(catalog.address), area
        self.is_api = self._documents.is_api
        if self.is_api and not catalog.collection:
            raise PipelineError("catalog.collection: is required with an API, as in --collection sentinel-2-l2a.")
        if self.is_api and area is None:
            raise PipelineError("aoi: is required with an API. Give a vector file, or a box in degrees or with a crs.")
        if may_be_projected and not self.is_api and not any(map(self._meets, self._everything)):
            self._area = None

    @cached_property
    def _everything(self) -> list[Item]:
        return self._documents.items(self._catalog.collection)

    def entries(self, source: Source, period: Period | None) -> list[Entry]:
        items = without_duplicates(self._filtered(self._candidates(period), period))
        refuse_too_many(items, f"{period or self._documents.label}")
        orbits = defaultdict(list)
        for item in items:
            orbits[item.get("sat:relative_orbit")].append(item.footprint)
        shares = {orbit: self._share(footprints) for orbit, footprints in orbits.items()}
        opened = OpenedSource.model_construct(**dict(source))
        return [
            Entry(
                opened.model_copy(update={"path": item.label, "product": ItemProduct(item)}),
                time=item.time,
                orbit=(orbit := item.get("sat:relative_orbit")),
                coverage=shares[orbit],
                sar="power" if item.is_rtc else None,
            )
            for item in items
        ]

    def _candidates(self, period: Period | None) -> list[Item]:
        """If an API finds none, one from a wider search, so that the filters can say which of them is at fault."""
        if not self.is_api:
            return self._everything
        search, collections, box = self._documents.search, self._catalog.collection, _box_around(self._area)
        return (
            search(collections, box, period) or search(collections, box, None, 1) or search(collections, None, None, 1)
        )

    def _filtered(self, items: list[Item], period: Period | None) -> list[Item]:
        label, collections, max_cloud = self._documents.label, self._catalog.collection, self._catalog.max_cloud
        known = sorted({item.collection for item in items} - {""})
        if not collections and len(known) > 1:
            raise InputError(f"{label} holds the collections {', '.join(known)}. Choose with catalog.collection.")
        of = f" of the collection {', '.join(collections)}" if collections else ""
        if not (items := [item for item in items if not collections or item.collection in collections]):
            raise InputError(f"{label} has no item{of}." + f" It has {', '.join(known)}." * bool(known))
        if not (near := list(filter(self._meets, items))):
            raise InputError(f"{label} has no item{of} that meets the area of interest. Check aoi and its axis order.")
        if not (timely := [item for item in near if not period or period.holds(item.time)]):
            nearest = min((item.time.date() for item in near), key=lambda day: abs(day - (period or [day])[0]))
            raise InputError(
                f"{label} has items{of} here, such as one of {nearest}, but none with a date in {period}. "
                "Widen the date range."
            )
        clouds = [item.get("eo:cloud_cover") or 0 for item in timely]
        if max_cloud is not None and min(clouds) > max_cloud:
            raise InputError(
                f"catalog.max_cloud: {max_cloud:g} leaves none of the {len(timely)} items in {period}. "
                f"The clearest has {min(clouds):.3g}% cloud. Raise it, or widen the range."
            )
        return [item for item, cloud in zip(timely, clouds, strict=True) if max_cloud is None or cloud <= max_cloud]

    def _meets(self, item: Item) -> bool:
        if self._area is None or item.footprint is None:
            return True
        west, _, east, _ = item.footprint.bounds
        return bool(east - west > 180 or item.footprint.intersects(self._area))  # one across 180 degrees may be uncut

    def _share(self, footprints: Sequence[shapely.Geometry | None]) -> float:
        """Of the area, in steps so coarse that the number of scenes decides between orbits that cover about as much."""
        if self._area is None or None in footprints:
            return 1.0
        return float(round(20 * shapely.union_all(footprints).intersection(self._area).area / self._area.area) / 20)


def _box_around(area: shapely.Geometry) -> tuple[float, ...]:
    """Across 180 degrees, its west is the larger number."""
    west, south, east, north = area.bounds
    longitudes = shapely.get_coordinates(area)[:, 0] % 360
    if east - west > 180 > longitudes.max() - longitudes.min() > 0:
        west, east = longitudes.min(), longitudes.max() - 360
    return float(west), south, float(east), north


def without_duplicates(items: Sequence[Item]) -> list[Item]:
    """The newest processing of each tile and pass, in order of time."""
    kept: dict[tuple[str, ...], list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda item: item.recency, reverse=True):
        if not any(_covers(newer, item) for newer in kept[item.acquisition]):
            kept[item.acquisition].append(item)
    return sorted((item for same in kept.values() for item in same), key=lambda item: (item.time, item.id))


def _covers(newer: Item, older: Item) -> bool:
    if newer.footprint is None or older.footprint is None:
        return True
    return bool(newer.footprint.intersection(older.footprint).area >= _SAME_GROUND * older.footprint.area)
