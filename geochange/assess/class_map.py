"""Reads a change map, ours or another tool's, a block at a time as 0 unchanged, 1 changed and 255 no class."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from geochange.assess.example_ground import ExampleGround
from geochange.config.locations import with_encoded_query
from geochange.core.accuracy import CLASSES
from geochange.core.pixels import CHANGED, NODATA, UNCHANGED, Bytes, Flags
from geochange.errors import InputError
from geochange.grid import Window
from geochange.outputs.class_tag import tagged_classes
from geochange.sources.gdal import opened, reading, small_block_cache
from geochange.sources.raster import Raster, read_header
from geochange.sources.signatures import local_files

_BLOCK = 512, 8192


class ClassMap:
    """Change is 1, or 255 in a map that has no 1 and does not tag 255 as nodata. `notes` says what was assumed.

    A map of `classes` that geochange wrote has more. Its strata, as those of any map, are the positions in `names`, and
    `changes` are the strata that count as change.
    """

    def __init__(self, raster: Raster, dataset: DatasetReader) -> None:
        self.raster, self.grid, self.label, self._dataset = raster, raster.grid, raster.label, dataset
        self.blocks = self.grid.window.split(*_BLOCK)
        self.files = local_files(raster.files)
        self.notes: list[str] = []
        self._indexes = [1, *(n + 1 for n, band in enumerate(raster.bands) if n and not band.tagged_alpha)]
        self._nodata, self._changed = raster.bands[0].nodata, CHANGED
        self.classes = tagged_classes(dataset.tags())
        self.examples = ExampleGround.tagged(dataset.tags())
        self.names = ("unchanged", *(one.name for one in self.classes)) if self.classes else CLASSES
        self.changes = [n + 1 for n, one in enumerate(self.classes) if one.is_change] or [CHANGED]
        if len(self._indexes) not in (1, 3):  # a picture may hold the one map three times
            raise self._not_one_map()
        if self._nodata == UNCHANGED:
            self._nodata = None
            self.notes.append(f"{self.label} tags 0 as nodata; it was read as unchanged.")
        if not self.classes and self._nodata != NODATA and self._holds(NODATA):
            self._changed = CHANGED if self._nodata != CHANGED and self._holds(CHANGED) else NODATA
            self.notes.append(f"255 in {self.label} was read as {'changed' if self._changed == NODATA else 'nodata'}.")

    def read(self, window: Window) -> Bytes:
        strata = self.strata(window)
        return np.where(strata == NODATA, strata, np.isin(strata, self.changes)) if self.classes else strata

    def strata(self, window: Window) -> Bytes:
        values, missing = self._stored(window)
        if self.classes:
            return self._by_legend(values, missing | (values == NODATA))
        changed = values == self._changed
        missing |= (values == NODATA) & ~changed
        if (strange := ~(changed | missing | (values == UNCHANGED))).any():
            raise InputError(
                f"{self.label} holds the value {values[strange][0]:g}, so it is not a change map.\n"
                "It needs 0 for unchanged, 1 (or 255) for changed, and its nodata value elsewhere. Reclassify it."
            )
        classes: Bytes = changed.view(np.uint8)
        classes[missing] = NODATA
        return classes

    def _by_legend(self, values: NDArray[Any], missing: Flags) -> Bytes:
        strata = np.full(values.shape, NODATA, np.uint8)
        for position, value in enumerate([UNCHANGED, *(one.value for one in self.classes)]):
            strata[(values == value) & ~missing] = position
        if (strange := (strata == NODATA) & ~missing).any():
            raise InputError(f"{self.label} holds the value {values[strange][0]:g}, which is none of its classes.")
        return strata

    def _stored(self, window: Window) -> tuple[NDArray[Any], Flags]:
        with reading(self.raster.path, self.raster.settings, "read"):  # of two open maps, this one gets the blame
            values, *others = self._dataset.read(self._indexes, window=window.slices)
            flags = self._dataset.mask_flag_enums[0]
            missing = np.isnan(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
            if MaskFlags.per_dataset in flags or (self._nodata is not None and values.dtype.kind == "f"):
                missing |= self._dataset.read_masks(1, window=window.slices) == 0
        if any((band != values)[~missing].any() for band in others):
            raise self._not_one_map()
        return values, missing if self._nodata is None else missing | (values == self._nodata)

    def _holds(self, value: int) -> bool:
        return any(((values == value) & ~missing).any() for values, missing in map(self._stored, self.blocks))

    def _not_one_map(self) -> InputError:
        return InputError(f"{self.label} has {len(self.raster.bands)} bands, but a change map has one. Give the mask.")


@contextmanager
def open_class_map(name: str | Path) -> Iterator[ClassMap]:
    raster = read_header(with_encoded_query(str(name)))
    with small_block_cache(), opened(raster.path, raster.settings) as dataset:
        yield ClassMap(raster, dataset)
