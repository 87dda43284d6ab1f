"""From a pipeline's `before` or `after` to the bands to read and the quality masks over them."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from geochange.config.inputs import Mask, Source
from geochange.config.secrets import redact
from geochange.core.validity import Cause
from geochange.errors import InputError
from geochange.sources.band_names import common_name, find_band, ground_bands, is_quality, sensor_of
from geochange.sources.gdal import is_remote
from geochange.sources.palettes import as_colours
from geochange.sources.products.recognition import Product, open_product
from geochange.sources.quality import QualityMask, chosen_mask, cloud_mask, own_masks
from geochange.sources.raster import Raster, SeveralRasters, is_transparency, read_header, read_headers

_NOT_IMAGES = ("_bnds", "_bounds")


@dataclass(frozen=True)
class Band:
    """One band to compare: value = stored * scale + offset."""

    raster: Raster
    index: int
    name: str | None
    nodata: float | None
    scale: float
    offset: float
    colours: bytes | None = field(default=None, repr=False)  # one channel of a colour table, by stored number

    @property
    def dtype(self) -> str:
        return self.raster.bands[self.index].dtype


@dataclass(frozen=True)
class Scene:
    label: str
    bands: tuple[Band, ...]
    masks: tuple[QualityMask, ...]
    may_have_fill: bool
    sensor: str | None
    level: int | None  # of processing, for a product
    files: tuple[str, ...]  # all that is read
    notes: tuple[str, ...] = ()  # what a run should say about how it was read
    time: dt.datetime | None = None
    needed: Sequence[str] | None = None  # the bands that a product was asked for
    is_offset_known: bool = False
    version: str | None = None  # of a catalog's item

    @property
    def names(self) -> list[str | None]:
        return [band.name for band in self.bands]

    @property
    def common_names(self) -> list[str | None]:
        """The names that sensors share. The whole file may give the sensor away where the chosen bands do not."""
        return [name and common_name(name, self.sensor) for name in self.names]

    @property
    def rasters(self) -> list[Raster]:
        """Those that hold the bands."""
        return list(dict.fromkeys(band.raster for band in self.bands))

    @property
    def has_cloud_layer(self) -> bool:
        return any(mask.cause == Cause.CLOUD for mask in self.masks)

    def with_bands(self, positions: Sequence[int]) -> Scene:
        bands = tuple(self.bands[position] for position in positions)
        used = {band.raster for band in bands}
        masks = tuple(s for s in self.masks if s.cause == Cause.CLOUD or s.raster in used)
        return replace(self, bands=bands, masks=masks)


class OpenedSource(Source):
    """A date whose product is at hand, as a catalog's item is. Its `path` only names it."""

    product: Any = None


def plan_scene(source: Source, array: Raster | None, needed: Sequence[str] | None) -> Scene:
    """`array` stands in for the source's path. `needed` names the bands to take from a product if none are chosen."""
    product: Product | None = source.product if isinstance(source, OpenedSource) else None
    product = product or (open_product(source.path) if source.path and not array else None)
    try:
        stack = array or (read_header(source.path) if source.path and not product else None)
    except SeveralRasters as container:
        date = plan_scene(variables_as_bands(source, container), None, needed)
        return replace(date, label=redact(str(source.path)))
    if product:
        bands = _product_bands(product, source, needed)
    elif stack:
        bands = _stack_bands(stack, source)
    elif isinstance(source.bands, dict):
        bands = _band_files(source.bands)
    else:
        raise InputError("A date needs a path, or a file for each of its bands.")

    overrides = source.model_dump(include={"nodata", "scale", "offset"}, exclude_none=True)
    if source.nodata == "none":
        overrides["nodata"] = None
    bands = [replace(band, **overrides) for band in bands]
    if source.offset is None:
        bands = [replace(b, offset=b.offset or b.raster.bands[b.index].stored_offset * b.scale) for b in bands]
    for band in bands:
        if not (band.scale and math.isfinite(band.scale + band.offset)):
            raise InputError(
                f"{band.raster.label} is tagged with a scale of {band.scale:g} and an offset of {band.offset:g}, "
                "which would erase it. Give scale and offset for this date."
            )
    bands, masks = as_colours(bands[0]) if len(bands) == 1 else (bands, [])
    for raster in dict.fromkeys(band.raster for band in bands):
        masks += own_masks(raster, {band.index for band in bands if band.raster is raster})
    if mask := chosen_mask(source, product, stack):
        masks.append(cloud_mask(mask, stack, product))
    label = stack.label if stack else redact(source.path) if source.path else ", ".join(b.raster.label for b in bands)
    sensor = product.sensor if product else sensor_of(stack.names if stack else [b.name for b in bands], label)
    parts: list[Band | QualityMask] = [*bands, *masks]
    files = [file for raster in dict.fromkeys(part.raster for part in parts) for file in raster.files]
    scene = Scene(label, tuple(bands), tuple(masks), source.nodata != "none", sensor, None, tuple(files))
    return _of_product(scene, product, needed) if product else scene


def _of_product(scene: Scene, product: Product, needed: Sequence[str] | None) -> Scene:
    files = [file for file in scene.files if not (product.version and is_remote(file))]
    return replace(
        scene,
        may_have_fill=scene.may_have_fill and product.may_have_fill,
        level=product.level,
        files=(*files, *product.files),
        notes=product.notes,
        time=product.time,
        needed=needed,
        is_offset_known=product.is_offset_known,
        version=product.version,
    )


def variables_as_bands(source: Source, container: SeveralRasters) -> Source:
    """The source with a raster of the container for each band, and for its mask if that is one of them."""
    names = [name for name in container.inside if not name.endswith(_NOT_IMAGES)]
    if not names:
        raise container

    def name_of(wanted: int | str) -> str:
        return names[find_band(wanted, names, redact(str(source.path)))]

    mask = source.mask
    if isinstance(mask, Mask) and mask.band and not mask.path:
        layer = name_of(mask.band)
        mask = mask.model_copy(update={"path": container.inside[layer], "band": None})
    else:
        layer = None
    if isinstance(source.bands, dict):
        chosen = {name: name_of(wanted) for name, wanted in source.bands.items()}
    else:
        usual = [names[position] for position in ground_bands(names, str(source.path))]
        chosen = {name: name for name in map(name_of, source.bands or usual) if name != layer}
    chosen |= {name: name for name in names if is_quality(name)}
    bands = {name: container.inside[variable] for name, variable in chosen.items()}
    return source.model_copy(update={"path": None, "bands": bands, "mask": mask})


def _band(raster: Raster, index: int, name: str | None) -> Band:
    stored = raster.bands[index]
    return Band(raster, index, name, stored.nodata, stored.scale, stored.offset)


def _product_bands(product: Product, source: Source, needed: Sequence[str] | None) -> list[Band]:
    chosen = list(source.bands.values()) if isinstance(source.bands, dict) else source.bands or needed
    found = product.bands(chosen)
    names = list(source.bands) if isinstance(source.bands, dict) else [band.name for band in found]
    return [
        Band(raster, band.index, name, band.nodata, band.scale, band.offset)
        for name, band, raster in zip(names, found, product.headers([band.path for band in found]), strict=True)
    ]


def _stack_bands(raster: Raster, source: Source) -> list[Band]:
    def find(wanted: int | str) -> int:
        return find_band(wanted, raster.names, raster.label)

    if isinstance(source.bands, dict):
        return [_band(raster, find(wanted), name) for name, wanted in source.bands.items()]
    if source.bands:
        indexes = [find(wanted) for wanted in source.bands]
        for quality in (index for index in indexes if is_quality(raster.names[index])):
            raise InputError(
                f"{raster.label}: {raster.names[quality]} is a quality band, not a measurement of the ground.\n"
                f"Leave it out of bands. To compare it anyway, rename it, as in bands: {{value: {quality + 1}}}."
            )
    else:
        layer = source.mask.band if isinstance(source.mask, Mask) and not source.mask.path else None
        indexes = [index for index in _measurements(raster) if layer is None or index != find(layer)]
    if not indexes:
        raise InputError(
            f"{raster.label} holds only quality or alpha bands. Give the file with the image itself.\n"
            "If a pattern matched it, narrow the pattern, or name such layers, as in mask: 'scenes/{stem}_SCL.tif'."
        )
    return [_band(raster, index, raster.names[index]) for index in indexes]


def _measurements(raster: Raster) -> list[int]:
    return [index for index in ground_bands(raster.names, raster.label) if not is_transparency(raster, index)]


def _band_files(files: Mapping[str, int | str]) -> list[Band]:
    names = [name for name in files if not is_quality(name)]
    bands = list(map(_only_band, read_headers([str(files[name]) for name in names]), names))
    if not bands:
        raise InputError(f"bands lists only quality layers ({', '.join(files)}). Add the files of the image itself.")
    return bands


def _only_band(raster: Raster, name: str) -> Band:
    indexes = _measurements(raster) if len(raster.bands) > 1 else [0]
    if len(indexes) != 1:
        raise InputError(
            f"{raster.label}, given for {name}, has {len(indexes)} bands.\n"
            f"Give a one-band file, or set it as path and choose with bands: {{{name}: 1}}."
        )
    return _band(raster, indexes[0], name)
