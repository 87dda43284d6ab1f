"""The keys that say what to read: each date, its cloud layer, and the area of interest."""

import datetime as dt
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from geochange.config import values as v
from geochange.config.mask_kinds import MASK_KINDS, MaskKind, kind_named_in
from geochange.config.periods import PERIOD, Period
from geochange.config.section import Section
from geochange.config.values import ANY_CASE, LISTED

MAX_SCENES = 1000  # for a side

CATALOGS = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "copernicus": "https://stac.dataspace.copernicus.eu/v1",
}

Reduction = Annotated[Literal["median", "mean", "first", "last"] | None, ANY_CASE]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and not v.is_none(value)


def is_scene_list(value: object) -> bool:
    """As against an array that is written as nested lists."""
    return isinstance(value, list | tuple) and all(isinstance(v, str | os.PathLike | Mapping | Section) for v in value)


def _period(value: Any) -> str:
    return str(Period.read(f"{value:%Y-%m-%d}" if isinstance(value, dt.date) else str(value)))


def _day(value: Any) -> str:
    if "/" in (day := _period(value)):
        raise ValueError(f"should be one day, such as 2025-06-01, not the range {day}")
    return day


Day = Annotated[str, BeforeValidator(_day)]


def _scene_name(value: Any, info: ValidationInfo) -> str:
    """A range of days stays one, unless a file is called so."""
    if isinstance(value, dt.date):
        return _period(value)
    name = v.source_name(value, info)
    return _period(value) if PERIOD.fullmatch(os.fspath(value)) and not os.path.lexists(name) else name


def _catalog_name(value: Any, info: ValidationInfo) -> str:
    name = v.source_name(value, info)
    known = re.sub(r"[ _]", "-", os.fspath(value).strip().lower())
    if known in CATALOGS and not os.path.isfile(name):  # noqa: PTH113
        return known
    if re.fullmatch(r"[\w-]+", known) and not os.path.lexists(name):
        raise ValueError(f"'{value}' is no file, address or known catalog. {v.suggest(known, CATALOGS)}")
    return os.path.join(name, "catalog.json") if os.path.isdir(name) else name  # noqa: PTH112, PTH118


def _listed_scenes(value: Any, info: ValidationInfo) -> tuple["Source", ...]:
    if not (is_scene_list(value) and 0 < len(value) <= MAX_SCENES):
        raise ValueError(f"must list from 1 to {MAX_SCENES:,} scenes, each a path or keys such as path and mask")
    scenes = []
    for number, given in enumerate(value, 1):
        try:
            scenes.append(scene := Source.model_validate(given, context=info.context))
        except ValidationError as error:
            found = error.errors()[0]
            problem = "is no key of a scene" if found["type"] == "extra_forbidden" else found["msg"]
            key = ".".join(str(part) for part in found["loc"] if str(part).islower() and "[" not in str(part))
            raise ValueError(f"scene {number}, {key}: {problem.removeprefix('Value error, ')}") from None
        if scene.scenes or scene.composite or not (scene.path or isinstance(scene.bands, dict)):
            raise ValueError(f"scene {number} needs one path, or a file for each band, and cannot have a composite")
    return tuple(scenes)


class Mask(Section):
    """A cloud or quality layer. With neither path nor band, it adjusts a product folder's own."""

    path: v.SourceName | None = Field(default=None, description="The layer's file, at any resolution.")
    band: v.Band | None = Field(
        default=None, description="The layer's band: in `path`, or else in the date's own file."
    )
    kind: Annotated[MaskKind | None, ANY_CASE] = Field(
        default=None,
        description="A known layer. Taken from the file or band name when that says SCL, QA_PIXEL or HLS Fmask.",
    )
    values: Annotated[tuple[int, ...], LISTED] = Field(default=(), description="Values of the layer to remove.")
    bits: Annotated[tuple[Annotated[int, Field(ge=0, le=31)], ...], LISTED] = Field(
        default=(), description="Remove pixels that have any of these bits set, counted from 0."
    )
    keep: Annotated[tuple[Annotated[str, ANY_CASE], ...], LISTED] = Field(
        default=(), description="Classes of the kind to spare, such as snow."
    )
    buffer: int = Field(default=2, ge=0, le=256, description="Output pixels by which the removed area grows.")

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        return {"path": value} if _is_path(value) else value

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if any(keys.get(rule) not in (None, (), []) for rule in ("kind", "values", "bits")):
            return keys
        return keys | {"kind": kind_named_in(str(keys.get("band"))) or kind_named_in(str(keys.get("path")))}

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.kind:
            classes = MASK_KINDS[self.kind].classes
            for name in self.keep:
                if name not in classes:
                    raise ValueError(f"keep: {self.kind} has no class '{name}'. {v.suggest(name, classes)}")
        elif self.path or self.band:
            if not (self.values or self.bits):
                kinds = ", ".join(MASK_KINDS)
                raise ValueError(f"does not say what to remove. Add kind ({kinds}), values (such as [1]) or bits")
            if self.keep:
                raise ValueError("keep: spares classes of a kind. Add kind, or remove keep")
        return self

    def _removed(self, uses_bits: bool) -> tuple[int, ...]:
        if self.kind is None or MASK_KINDS[self.kind].uses_bits != uses_bits:
            return ()
        classes = MASK_KINDS[self.kind].classes
        return tuple(code for name, codes in classes.items() if name not in self.keep for code in codes)

    @property
    def removed_values(self) -> tuple[int, ...]:
        """Every value to remove: `values`, and the kind's classes that are not kept."""
        return self.values + self._removed(uses_bits=False)

    @property
    def removed_bits(self) -> tuple[int, ...]:
        """Every bit to remove: `bits`, and the kind's classes that are not kept."""
        return self.bits + self._removed(uses_bits=True)


class Source(Section):
    """One date, or one side of several scenes: rasters, product folders, or a file for each band."""

    path: Annotated[str, BeforeValidator(_scene_name)] | None = Field(
        default=None,
        description="A raster, URL, product or STAC item; or a pattern, a list or a range of days.",
    )
    scenes: Annotated[tuple[Any, ...], BeforeValidator(_listed_scenes)] | None = Field(
        default=None, description="Several scenes, each a path or its own keys. They share the keys beside this one."
    )
    bands: v.Bands | None = Field(
        default=None,
        description="Numbers from 1 or names; or names for them, {red: 4}; or, without `path`, a file for each.",
    )
    nodata: v.Nodata | None = Field(
        default=None,
        description="The stored value that means missing, over the file's tag. `none` turns off fill detection.",
    )
    scale: FiniteFloat | None = Field(
        default=None, description="value = stored * scale + offset. Overrides the file's tag."
    )
    offset: FiniteFloat | None = Field(default=None, description="Added after `scale`. Overrides the file's tag.")
    mask: (
        Annotated[Mask | Literal["none"], BeforeValidator(lambda mask: "none" if v.is_none(mask) else mask)] | None
    ) = Field(default=None, description="A cloud or quality layer, or `none` to turn off a product's own.")
    date: Annotated[str, BeforeValidator(_period)] | None = Field(
        default=None, description="The day of the scene. A range, or a day of a time axis, chooses among scenes."
    )
    composite: Reduction = Field(default=None, description="How this side's scenes are reduced to one image.")

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        return {"path": value} if _is_path(value) or is_scene_list(value) else value

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """A list is typed as `path`, so that a later setting of either form replaces it."""
        if "path" in keys and "scenes" in keys:
            raise ValueError("scenes: takes the place of path. Give one or the other")
        return {"scenes" if key == "path" and is_scene_list(value) else key: value for key, value in keys.items()}

    @field_validator("bands")
    @classmethod
    def _find_band_files(cls, bands: v.BandList | None, info: ValidationInfo) -> v.BandList | None:
        if not isinstance(bands, dict) or info.data.get("path", "invalid") or info.data.get("scenes", "invalid"):
            return bands
        if any(isinstance(band, int) for band in bands.values()):
            raise ValueError("has band numbers but no file. Add path, or give a file for each band")
        return {name: v.source_name(file, info) for name, file in bands.items()}

    @field_validator("scale")
    @classmethod
    def _check_scale(cls, scale: float | None) -> float | None:
        if scale == 0:
            raise ValueError("cannot be 0, which would erase the image")
        return scale


class Catalog(Section):
    """The STAC catalog in which a range of days is looked up."""

    url: Annotated[str, BeforeValidator(_catalog_name)] = Field(
        description="earth-search, planetary-computer or copernicus; a STAC API; or a catalog, item or item collection."
    )
    collection: Annotated[tuple[str, ...], LISTED] = Field(
        default=(), description="The collection to search, or several. Required with an API."
    )
    max_cloud: float | None = Field(
        default=None, ge=0, le=100, description="Leave out items with a larger cloud cover, in percent."
    )

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        return {"url": value} if _is_path(value) else value

    @property
    def address(self) -> str:
        return CATALOGS.get(self.url, self.url)


class Box(Section):
    """A rectangular area of interest."""

    bounds: v.Bounds = Field(description="West, south, east, north.")
    crs: v.Crs | None = Field(default=None, description="The CRS of `bounds`, such as EPSG:4326.")

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        is_numbers = isinstance(value, str) and re.fullmatch(r"[-+\d.eE\s]+(,[-+\d.eE\s]+)+", value)
        is_list = not isinstance(value, str | os.PathLike | Mapping | Box | None)
        return {"bounds": value} if is_numbers or is_list else value


def _area(value: Any, info: ValidationInfo) -> str | Box | None:
    if value is None or v.is_none(value):
        return None
    if _is_path(Box.spell_out(value)):
        return v.source_name(value, info)
    return Box.model_validate(value)


Area = Annotated[str | Box | None, BeforeValidator(_area)]
