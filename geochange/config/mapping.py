"""The keys that shape the answer: the ground to leave out, the classes of change, and the zones to add them up in."""

import os
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from geochange.config import values as v
from geochange.config.section import Section

MAX_BREAKS = 50
RESERVED_NAMES = ("unchanged", "unseen")


def _text(value: Any) -> Any:
    return str(value).strip() if isinstance(value, str | int | float) else value


class _File(Section):
    @classmethod
    def spell_out(cls, value: Any) -> Any:
        if v.is_none(value):
            return None
        return {"path": value} if isinstance(value, str | os.PathLike) else value


class Excluded(_File):
    """Ground to leave out: polygons, or the pixels of a raster that meet a rule."""

    path: v.SourceName = Field(description="Polygons in any CRS, or a raster on any grid.")
    band: v.Band | None = Field(default=None, description="The raster's band, if it has several.")
    above: FiniteFloat | None = Field(default=None, description="Leave out ground where the raster is higher.")
    below: FiniteFloat | None = Field(default=None, description="Leave out ground where the raster is lower.")
    values: Annotated[tuple[int, ...], v.LISTED] = Field(default=(), description="The raster's values to leave out.")

    @property
    def has_rule(self) -> bool:
        return self.above is not None or self.below is not None or bool(self.values)

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.band and not self.has_rule:
            raise ValueError("does not say what to leave out of that band. Add above, below or values")
        return self


def _several(value: Any) -> Any:
    if isinstance(value, str | os.PathLike | Mapping | Section):
        return () if v.is_none(value) else (value,)
    return value


Exclusions = Annotated[tuple[Excluded, ...], BeforeValidator(_several)]


class Zones(_File):
    """Polygons, such as districts, in which each class's area is added up."""

    path: v.SourceName = Field(description="A vector file in any CRS.")
    field: Annotated[str | None, BeforeValidator(_text)] = Field(
        default=None, description="The field that names each zone. The default is `name`, or else the feature's number."
    )


class Classes(Section):
    """Your own classes of the changed ground, in place of the built-in ones."""

    breaks: Annotated[tuple[FiniteFloat, ...], v.LISTED] = Field(description="Values of `delta`, in rising order.")
    names: Annotated[tuple[Annotated[str, BeforeValidator(_text)], ...], v.LISTED] = Field(
        default=(), description="One more than the breaks, from the lowest `delta` up."
    )

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        if not 0 < len(self.breaks) <= MAX_BREAKS:
            raise ValueError(f"breaks: must hold at least one number, and the limit is {MAX_BREAKS}")
        if any(low >= high for low, high in pairwise(self.breaks)):
            raise ValueError("breaks: must rise, as in [-0.44, -0.27]. They are of delta, which is after minus before")
        if self.names and len(self.names) != len(self.breaks) + 1:
            raise ValueError(f"names: the breaks make {len(self.breaks) + 1} classes, but {len(self.names)} are named")
        taken = list(RESERVED_NAMES)
        for name in self.names:
            if not (name and name.isprintable()):
                raise ValueError(f"names: {name!r} is empty or holds a control character")
            if name.casefold() in taken:
                raise ValueError(f"names: '{name}' is taken. Each class needs its own, beside unchanged and unseen")
            taken.append(name.casefold())
        return self
