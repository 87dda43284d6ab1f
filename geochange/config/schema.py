"""The one typed model behind pipeline files, flags and library keywords."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    model_validator,
)

from geochange.config import values as v
from geochange.config.inputs import Area, Catalog, Day, Reduction, Source
from geochange.config.mapping import Classes, Exclusions, Zones
from geochange.config.section import Section, without_empty
from geochange.config.values import ANY_CASE, ANY_CASE_OR_NONE

PRESETS: dict[str, dict[str, Any]] = {
    "bruzzone2000": {
        "coregister": "none",
        "normalize": "none",
        "find_clouds": False,
        "em": {"alpha": 0.5},
        "decision": {"no_change_test": False},
        "context": {"beta": 0.0},
    }
}
_NOISE = 1  # the level of unchanged ground in a difference image that geochange makes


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
        default=None, ge=-1e30, le=1e30, description="Replaces the fitted threshold, in the difference's units."
    )
    delta: FiniteFloat | None = Field(
        default=None,
        ge=-1e30,
        le=1e30,
        description="A fixed cut of after minus before, on each pixel alone. Its sign gives the side.",
    )
    no_change_test: bool = Field(
        default=True, description="Whether a pair in which nothing happened may be called no_change."
    )

    @model_validator(mode="after")
    def _check_cut(self) -> Self:
        if self.delta == 0:
            raise ValueError("delta: 0 has no sign to give the side. For any fall give -1e-9, and for any rise 1e-9")
        if self.delta is not None and self.threshold is not None:
            raise ValueError("delta: and threshold both replace the fit. Remove one of them")
        return self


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
    classes: v.OutputPath = Field(default=None, description="The class of each change, such as its kind or severity.")
    date: v.OutputPath = Field(default=None, description="The day of each change that a monitor finds, as 20240627.")
    areas: v.OutputPath = Field(default=None, description="The area of each class in each zone, as CSV.")
    difference: v.OutputPath = Field(default=None, description="The difference image that was fitted.")
    probability: v.OutputPath = Field(default=None, description="The probability of change.")
    delta: v.OutputPath = Field(
        default=None, description="After minus before: per band, in index units or in decibels."
    )
    polygons: v.OutputPath = Field(default=None, description="The changed regions, with their `area_m2` and `class`.")
    plot: v.OutputPath = Field(default=None, description="A picture of the difference image and of the fit.")
    report: v.OutputPath = Field(default=None, description="An HTML page about the run.")
    summary: v.OutputPath = Field(default=None, description="The summary, as JSON.")

    def paths(self) -> dict[str, Path]:
        """The outputs that were asked for, by key."""
        return without_empty(dict(self))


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
    scenes: Source | None = Field(default=None, description="A series to monitor, in place of `before` and `after`.")
    since: Day | None = Field(default=None, description="The first day to monitor. Earlier scenes are the history.")
    until: Day | None = Field(default=None, description="The last day to monitor. The default is the last scene's.")
    bands: v.Bands | None = Field(default=None, description="The `bands` of each date that lists none of its own.")
    catalog: Catalog | None = Field(default=None, description="The STAC catalog that holds the ranges of days.")
    composite: Reduction = Field(
        default=None, description="How the scenes of each side are reduced. The default is median, and mean for radar."
    )
    aoi: Area = Field(
        default=None, description="The area to map: a vector file in any CRS, or a box as west, south, east, north."
    )
    exclude: Exclusions = Field(
        default=(), description="Ground to leave unseen and out of every statistic: polygons, or a raster with a rule."
    )
    sar: Annotated[Literal["amplitude", "power", "db"] | None, ANY_CASE_OR_NONE] = Field(
        default=None, description="The unit of radar images. Selects the log-ratio."
    )
    target: Annotated[Literal["burn", "flood", "vegetation_loss"] | None, ANY_CASE_OR_NONE] = Field(
        default=None, description="The one kind of event to map. Without it, any change of the ground is mapped."
    )
    examples: v.OptionalName = Field(
        default=None, description="Points or polygons with a `reference`, changed or unchanged, that correct the map."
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
    find_clouds: bool = Field(
        default=True, description="Whether cloud, shadow and snow that no layer masks are set aside by their colours."
    )
    difference: Difference = Field(default_factory=Difference.model_construct, description=Difference.__doc__)
    em: Em = Field(default_factory=Em.model_construct, description=Em.__doc__)
    decision: Decision = Field(default_factory=Decision.model_construct, description=Decision.__doc__)
    context: Context = Field(default_factory=Context.model_construct, description=Context.__doc__)
    min_area_m2: FiniteFloat | None = Field(
        default=None, ge=0, description="Drop smaller changed regions (8-connected)."
    )
    classes: Classes | None = Field(default=None, description=Classes.__doc__)
    zones: Zones | None = Field(default=None, description=Zones.__doc__)
    output: Output = Field(default_factory=Output.model_construct, description=Output.__doc__)
    compute: Compute = Field(default_factory=Compute.model_construct, description=Compute.__doc__)

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        implied = dict(PRESETS.get(str(keys.get("preset")).strip().lower(), {}))
        if "bands" in keys:
            for date in keys.keys() & {"before", "after", "image", "scenes"}:
                keys[date] = Source.spell_out(keys[date])
                implied[date] = {"bands": keys["bands"]}
        for key, default in implied.items():
            explicit = keys.setdefault(key, default)
            if isinstance(default, dict) and isinstance(explicit, Mapping | Section):
                keys[key] = default | without_empty(dict(explicit))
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
        if self.target and (self.image or self.preset or method != "cva" or direction != "both"):
            raise ValueError("target: makes its own difference image, so image, preset and difference do not apply")
        if self.target == "burn" and self.sar:
            raise ValueError("target: burn needs optical bands. Radar shows a severe fire as target: vegetation_loss")
        if self.examples and (self.preset or self.decision.delta):
            raise ValueError("examples: teach a rule of their own, so preset and decision.delta do not apply")
        self._check_decision()
        self._check_monitoring()
        return self

    @property
    def roles(self) -> tuple[str, ...]:
        """The keys that name its inputs."""
        return ("scenes",) if self.scenes else ("image",) if self.image else ("before", "after")

    @property
    def lowest_threshold(self) -> float:
        """A ready-made image and a preset have units of their own."""
        return -math.inf if self.image or self.preset else _NOISE

    def _check_monitoring(self) -> None:
        if not self.scenes:
            if self.since or self.until:
                raise ValueError("scenes: is required with since and until. Give the series to monitor")
            return
        if self.before or self.after or self.image:
            raise ValueError("scenes: takes the place of before, after and image. Give one or the other")
        if not self.since:
            raise ValueError("since: is required with scenes. Give the first day to monitor, such as 2024-01-01")
        if self.until and self.until < self.since:
            raise ValueError(f"until: {self.until} lies before since, {self.since}. Swap them")
        if self.composite or self.scenes.composite or self.preset or self.difference.method == "mad":
            raise ValueError("scenes: are each compared with the history, so composite, preset and mad do not apply")

    def _check_decision(self) -> None:
        threshold, delta = self.decision.threshold, self.decision.delta
        if threshold is not None and threshold < self.lowest_threshold:
            raise ValueError(
                f"decision: a threshold of {threshold:g} lies under the noise, which is about {_NOISE} in the "
                "difference image, so everything would be mapped. For a cut in the units of the index, the band or "
                "decibels, use decision.delta, as in decision: {delta: -0.1}"
            )
        if delta and (self.image or self.difference.method == "mad"):
            raise ValueError("decision: delta needs an index, one band or radar. Use decision.threshold instead")
        if delta and self.difference.direction == ("increase" if delta < 0 else "decrease"):
            raise ValueError(
                f"decision: a delta of {delta:g} contradicts direction: {self.difference.direction}. "
                f"Delta is after minus before, so give {-delta:g}"
            )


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
