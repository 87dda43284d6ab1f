"""The scenes of a side that come from STAC: a range of days in the job's catalog, or a file of items as its path."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from geochange.config.inputs import Box, Catalog, Source
from geochange.config.periods import PERIOD, Period
from geochange.config.schema import Job
from geochange.config.secrets import redact
from geochange.errors import PipelineError
from geochange.sources.gdal import is_remote
from geochange.sources.listing import Entry

if TYPE_CHECKING:
    import shapely

    from geochange.sources.stac.selection import Search

_JSON = re.compile(r"(?<!_MTL)(?<!/zarr)\.(geo)?json$", re.IGNORECASE)
_ITEM_OF_AN_API = re.compile(r"/collections/[^/]+/items/[^/]+(?<!\.tif)(?<!\.tiff)(?<!\.jp2)$")
_MOST_BYTES = 256 << 20


class Catalogs:
    """Looks up the sides of one job. pystac is imported only if one of them needs it."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def entries(self, source: Source) -> list[Entry] | None:
        """None if the source is not STAC."""
        if PERIOD.fullmatch(path := source.path or ""):
            return self._of_the_job.entries(source, Period.read(path))
        if not _is_stac(path):
            return None
        period = Period.read(source.date) if source.date else None
        return self._search(Catalog.model_construct(url=path)).entries(source, period)

    @cached_property
    def _of_the_job(self) -> Search:
        if not self.job.catalog:
            raise PipelineError(
                "A date or a range of days is looked up in a catalog, and there is none. "
                "Add --catalog and --collection (catalog: in a pipeline), or give files."
            )
        search = self._search(self.job.catalog)
        if search.is_api and isinstance(box := self.job.aoi, Box) and not box.crs:
            self.job = self.job.model_copy(update={"aoi": box.model_copy(update={"crs": "EPSG:4326"})})
        return search

    def _search(self, catalog: Catalog) -> Search:
        from geochange.sources.stac.selection import Search

        return Search(catalog, self._area, may_be_projected=isinstance(self.job.aoi, Box) and not self.job.aoi.crs)

    @cached_property
    def _area(self) -> shapely.Geometry | None:
        from geochange.cube.grids.aoi import in_degrees

        return in_degrees(self.job.aoi) if self.job.aoi else None


def _is_stac(path: str) -> bool:
    if is_remote(path):
        return path.startswith("http") and bool(_JSON.search(redact(path)) or _ITEM_OF_AN_API.search(redact(path)))
    with suppress(OSError):
        if _JSON.search(path):
            with Path(path).open("rb") as file:
                return b'"stac_version"' in file.read(_MOST_BYTES).replace(b"\0", b"")
    return False
