"""The layers that remove pixels from a date: a file's own mask or alpha band, and a cloud layer."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath

from geochange.config.inputs import Mask, Source
from geochange.config.mask_kinds import kind_named_in
from geochange.core.validity import Cause
from geochange.errors import InputError
from geochange.sources.band_names import find_band, is_quality
from geochange.sources.products.recognition import Product
from geochange.sources.raster import MASK_BAND, Raster, is_transparency, opaque_value, read_header


@dataclass(frozen=True)
class QualityMask:
    """A layer that removes the pixels where it holds one of `values` or `bits`, or a value under `below`."""

    raster: Raster
    index: int
    title: str
    values: tuple[int, ...] = (0,)
    bits: tuple[int, ...] = ()
    buffer: int = 0
    cause: Cause = Cause.MISSING
    below: float | None = None


def own_masks(raster: Raster, used: Collection[int]) -> list[QualityMask]:
    """The file's mask band, and any alpha band that is not among those `used`."""
    alphas = [index for index in range(len(raster.bands)) if index not in used and is_transparency(raster, index)]
    masks = [QualityMask(raster, index, "its alpha band", below=opaque_value(raster, index)) for index in alphas]
    return [*masks, QualityMask(raster, MASK_BAND, "its mask band")] if raster.has_mask_band else masks


def chosen_mask(source: Source, product: Product | None, stack: Raster | None) -> Mask | None:
    given = source.mask
    if given == "none":
        return None
    if given and (given.path or given.band):
        return given
    own = product.mask if product else _listed_layer(source, stack)
    if given and not own:
        raise InputError("mask needs a path or a band, since this date has no cloud layer of its own.")
    if given and own:
        return Mask.model_validate(own.model_dump() | given.model_dump(exclude_defaults=True))
    return own


def _listed_layer(source: Source, stack: Raster | None) -> Mask | None:
    """A known cloud layer among the date's bands."""
    if stack:
        return next(
            (Mask(band=name) for name in stack.names if name and is_quality(name) and kind_named_in(name)), None
        )
    files = source.bands if isinstance(source.bands, dict) else {}
    kinds = {str(path): kind_named_in(name) for name, path in files.items() if is_quality(name)}
    return next((Mask(path=path, kind=kind) for path, kind in kinds.items() if kind), None)


def cloud_mask(mask: Mask, stack: Raster | None, product: Product | None) -> QualityMask:
    raster = (product.headers([mask.path])[0] if product else read_header(mask.path)) if mask.path else stack
    if raster is None:
        raise InputError(
            f"mask.band is {mask.band}, but this date is not one file. Give the layer's file as mask.path."
        )
    if mask.band is None and len(raster.bands) > 1:
        raise InputError(f"The mask {raster.label} has {len(raster.bands)} bands. Choose one with mask.band.")
    index = find_band(mask.band or 1, raster.names, raster.label)
    layer = PurePath(raster.label).name if mask.path else f"band {mask.band}"
    title = f"{layer} ({mask.kind or 'given values'}, buffer {mask.buffer})"
    return QualityMask(raster, index, title, mask.removed_values, mask.removed_bits, mask.buffer, Cause.CLOUD)
