"""The one typed model behind pipeline files, flags and library keywords."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from geochange.config import values as v
from geochange.config.mask_kinds import MASK_KINDS, MaskKind, kind_named_in
from geochange.config.values import ANY_CASE, ANY_CASE_OR_NONE, LISTED

PRESETS: dict[str, dict[str, Any]] = {
    "bruzzone2000": {
        "coregister": "none",
        "normalize": "none",
        "em": {"alpha": 0.5},
        "decision": {"no_change_test": False},
        "context": {"beta": 0.0},
    }
}


class Section(BaseModel):
    """A frozen group of keys, in which an empty key means its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        """The keys that a shorthand for this section stands for. Any other value comes back as it is."""
        return value

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """The keys, with those that they imply."""
        return keys

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        value = cls.spell_out(value)
        return cls._complete(_given(value)) if isinstance(value, Mapping) else value


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and not v.is_none(value)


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
    """One date: a raster, a product folder, or a file for each band."""

    path: v.SourceName | None = Field(
        default=None, description="Any raster or URL that GDAL reads, or a Sentinel-2 or Landsat product."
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

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        return {"path": value} if _is_path(value) else value

    @field_validator("bands")
    @classmethod
    def _find_band_files(cls, bands: v.BandList | None, info: ValidationInfo) -> v.BandList | None:
        if not isinstance(bands, dict) or info.data.get("path", "invalid") is not None:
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


class Difference(Section):
    """How the two dates become one difference image."""

    method: Annotated[Literal["cva", "mad", "index"], ANY_CASE] = Field(
        default="cva",
        description="Change vector, multivariate alteration detection, or the change in a spectral index.",
    )
    index: v.Index = Field(
        default=None,
        description="ndvi, nbr, ndwi, mndwi, ndbi, or two bands for (a - b) / (a + b). Implies `method: index`.",
    )
    direction: Annotated[Literal["both", "increase", "decrease"], ANY_CASE] = Field(
        default="both", description="The sign of after minus before that counts, for one band, an index or SAR."
    )

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"method": "index"} | keys if "index" in keys and not v.is_none(keys["index"]) else keys

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.method == "index" and self.index is None:
            raise ValueError(f"method: index needs an index: {', '.join(v.INDICES)}, or two band names")
        if self.method != "index" and self.index is not None:
            raise ValueError(f"index: has no use with method: {self.method}. Remove one of them")
        if self.method == "mad" and self.direction != "both":
            raise ValueError("direction: has no meaning with method: mad. Use one band, an index or SAR")
        return self


class Em(Section):
    """The fit of the two-Gaussian mixture."""

    alpha: FiniteFloat | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="Selects the paper's start: the share of the range, about its middle, left out.",
    )
    max_iter: int = Field(default=500, ge=1, le=100_000, description="The most iterations.")
    tol: FiniteFloat = Field(
        default=1e-9, ge=0, description="Stop when the mean log-likelihood per pixel moves by less."
    )


class Decision(Section):
    """Where the analyst overrules the fit."""

    threshold: FiniteFloat | None = Field(
        default=None, description="Replaces the fitted threshold, in the difference's units."
    )
    no_change_test: bool = Field(
        default=True, description="Whether a pair in which nothing happened may be called no_change."
    )


class Context(Section):
    """The Markov random field that lets neighbours vote."""

    beta: FiniteFloat | None = Field(
        default=None, ge=0, le=100, description="The weight of each neighbour; 0 turns it off."
    )


class Output(Section):
    """The files to write. `{name}` stands for the name of the pair."""

    mask: v.OutputPath = Field(
        default=None, description="The change mask: 0 unchanged, 1 changed, 255 nodata. Required."
    )
    difference: v.OutputPath = Field(default=None, description="The difference image that was fitted.")
    probability: v.OutputPath = Field(default=None, description="The probability of change.")
    delta: v.OutputPath = Field(
        default=None, description="After minus before: per band, in index units or in decibels."
    )
    polygons: v.OutputPath = Field(default=None, description="The changed regions, with their `area_m2`.")
    plot: v.OutputPath = Field(default=None, description="A picture of the difference image and of the fit.")
    report: v.OutputPath = Field(default=None, description="An HTML page about the run.")
    summary: v.OutputPath = Field(default=None, description="The summary, as JSON.")

    def paths(self) -> dict[str, Path]:
        """The outputs that were asked for, by key."""
        return _given(dict(self))


class Compute(Section):
    """Where and in what pieces the work is done. It never changes the result."""

    scheduler: v.Scheduler = Field(default=None, description="The address or scheduler file of a dask cluster.")
    workers: int | None = Field(
        default=None, ge=1, le=4096, description="Local threads. The default is one for each core."
    )
    chunk: int | None = Field(
        default=None, ge=1, description="The side of a block in pixels. The default follows the file."
    )


class Job(Section):
    """Everything about one pair, with the preset and the shared `bands` already applied."""

    name: str | None = Field(default=None, description="The name of the pair. It replaces `{name}` in paths.")
    before: Source | None = Field(default=None, description="The earlier date.")
    after: Source | None = Field(default=None, description="The later date.")
    image: Source | None = Field(
        default=None, description="A ready-made difference image, in place of `before` and `after`."
    )
    bands: v.Bands | None = Field(default=None, description="The `bands` of each date that lists none of its own.")
    aoi: Annotated[str | Box | None, BeforeValidator(_area)] = Field(
        default=None, description="The area to map: a vector file in any CRS, or a box as west, south, east, north."
    )
    sar: Annotated[Literal["amplitude", "power", "db"] | None, ANY_CASE_OR_NONE] = Field(
        default=None, description="The unit of radar images. Selects the log-ratio."
    )
    preset: Annotated[Literal["bruzzone2000"] | None, ANY_CASE_OR_NONE] = Field(
        default=None, description="The published method and nothing more. Explicit keys win over it."
    )
    coregister: Annotated[Literal["auto", "none"], ANY_CASE] = Field(
        default="auto", description="Whether `after` is moved by whole pixels when it is clearly shifted."
    )
    normalize: Annotated[Literal["robust", "none"], ANY_CASE] = Field(
        default="robust", description="Whether each band's gain and offset are matched on unchanged ground."
    )
    difference: Difference = Field(default_factory=Difference.model_construct, description=Difference.__doc__)
    em: Em = Field(default_factory=Em.model_construct, description=Em.__doc__)
    decision: Decision = Field(default_factory=Decision.model_construct, description=Decision.__doc__)
    context: Context = Field(default_factory=Context.model_construct, description=Context.__doc__)
    min_area_m2: FiniteFloat | None = Field(
        default=None, ge=0, description="Drop smaller changed regions (8-connected)."
    )
    output: Output = Field(default_factory=Output.model_construct, description=Output.__doc__)
    compute: Compute = Field(default_factory=Compute.model_construct, description=Compute.__doc__)

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        implied = dict(PRESETS.get(str(keys.get("preset")).strip().lower(), {}))
        if "bands" in keys:
            for date in keys.keys() & {"before", "after", "image"}:
                keys[date] = Source.spell_out(keys[date])
                implied[date] = {"bands": keys["bands"]}
        for key, default in implied.items():
            explicit = keys.setdefault(key, default)
            if isinstance(default, dict) and isinstance(explicit, Mapping | Section):
                keys[key] = default | _given(dict(explicit))
        return keys

    @model_validator(mode="after")
    def _check_contradictions(self) -> Self:
        method, direction = self.difference.method, self.difference.direction
        if self.image and (self.before or self.after):
            raise ValueError("image: takes the place of before and after. Give one or the other")
        if self.image and (self.sar or method != "cva" or direction != "both"):
            raise ValueError("image: is a difference already, so sar and difference do not apply. Remove them")
        if self.sar and method != "cva":
            raise ValueError(f"sar: selects the log-ratio, which rules out difference.method: {method}. Remove one")
        return self


@dataclass(frozen=True)
class Pipeline:
    """The jobs of one run, and what they share."""

    jobs: tuple[Job, ...]
    batch: bool = False
    fit: Literal["separate", "shared"] = "separate"
    table: Path | None = None  # a batch's table of results
    files: tuple[Path, ...] = ()  # the pipeline file and the table of pairs that were read

    @property
    def compute(self) -> Compute:
        """The same for every job."""
        return self.jobs[0].compute
