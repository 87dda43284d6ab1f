"""The kinds of value that pipeline keys hold, each read from text as typed or from a Python object."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ValidationInfo

from geochange.config.locations import absolute_path, absolute_source, is_local

MAX_BANDS = 2000
INDICES = ("ndvi", "nbr", "ndwi", "mndwi", "ndbi")

BandList = tuple[int | str, ...] | dict[str, int | str]


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that gives the nearest known word, or else all of them."""
    known = list(known)
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


def is_none(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "none"


def as_list(value: Any) -> list[Any]:
    """A list, which may be typed as `a,b` or as its only item."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


def folder_of(info: ValidationInfo) -> Path:
    """Where relative paths start."""
    return Path(info.context["folder"]) if info.context else Path.cwd()


def _choice(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _optional_choice(value: Any) -> Any:
    return None if is_none(value) else _choice(value)


def _path_text(value: Any) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip():
        raise ValueError("must be one path")
    if control := re.search(r"[\x00-\x1f]", text):
        raise ValueError(f"holds the control character {control[0]!r}. Write a path with / or in single quotes")
    return text


def source_name(value: Any, info: ValidationInfo) -> str:
    return absolute_source(_path_text(value), folder_of(info))


def _output_path(value: Any, info: ValidationInfo) -> Path | None:
    if value is None or is_none(value):
        return None
    text = _path_text(value)
    if not is_local(text):
        raise ValueError("must be a local file. Write it here, then upload it")
    if text.rpartition("/")[2] in ("", ".", "..", "~"):
        raise ValueError(f"'{text}' is a folder. Add the name of the file")
    return absolute_path(text, folder_of(info))


def _scheduler(value: Any, info: ValidationInfo) -> str | None:
    if is_none(value):
        return None
    text = _path_text(value)
    is_file = isinstance(value, os.PathLike) or (is_local(text) and ("/" in text or text.endswith(".json")))
    return str(absolute_path(text, folder_of(info))) if is_file else text


def _band(value: Any) -> int | str:
    if isinstance(value, os.PathLike):
        return _path_text(value)
    if isinstance(value, str) and not re.fullmatch(r"\s*[+-]?\d{1,9}\s*", value):
        if not value.strip():
            raise ValueError("has an empty band")
        return value.strip()
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise ValueError("each band must be a number or a name")
    if int(value) < 1:
        raise ValueError(f"bands are numbered from 1, so there is no band {value}")
    return int(value)


def _bands(value: Any) -> BandList:
    bands: BandList
    if isinstance(value, Mapping):
        bands = {str(name): _band(band) for name, band in value.items()}
    else:
        bands = tuple(map(_band, as_list(value)))
    if not 0 < len(bands) <= MAX_BANDS:
        raise ValueError(f"must list at least one band, and the limit is {MAX_BANDS}")
    names = {str(band).lower() for band in bands}
    if len(names) < len(bands) or (isinstance(bands, dict) and len(set(bands.values())) < len(bands)):
        raise ValueError("lists a band twice")
    return bands


def _index(value: Any) -> str | tuple[str, str] | None:
    if is_none(value):
        return None
    names = [str(_band(name)) for name in as_list(value)]
    if len(names) == 2 and names[0].lower() != names[1].lower():
        return names[0], names[1]
    if len(names) != 1 or names[0].lower() not in INDICES:
        raise ValueError(f"should be {', '.join(INDICES)} or two different bands, not '{','.join(names)}'")
    return names[0].lower()


def _nodata(value: Any) -> float | str:
    if is_none(value):
        return "none"
    try:
        return float(re.sub(r"(?i)\.(nan|inf)", r"\1", value) if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("must be one number, or none") from None


def _bounds(value: Any) -> tuple[float, ...]:
    try:
        west, south, east, north = bounds = tuple(map(float, as_list(value)))
    except (TypeError, ValueError, OverflowError):
        raise ValueError("must be four numbers: west, south, east, north") from None
    is_across_180 = -180 <= east < west - 180 <= 0  # as GeoJSON and STAC write a box that crosses it
    if not ((west < east or is_across_180) and south < north and all(map(math.isfinite, bounds))):
        raise ValueError("must be west, south, east, north, with west below east and south below north")
    return bounds


def _crs(value: Any) -> str:
    text = str(value).strip()
    return f"EPSG:{text}" if text.isdecimal() else text


ANY_CASE = BeforeValidator(_choice)
ANY_CASE_OR_NONE = BeforeValidator(_optional_choice)
LISTED = BeforeValidator(as_list)

SourceName = Annotated[str, BeforeValidator(source_name)]
OptionalName = Annotated[SourceName | None, BeforeValidator(lambda value: None if is_none(value) else value)]
OutputPath = Annotated[Path | None, BeforeValidator(_output_path)]
Scheduler = Annotated[str | None, BeforeValidator(_scheduler)]
Band = Annotated[int | str, BeforeValidator(_band)]
Bands = Annotated[BandList, BeforeValidator(_bands)]
Index = Annotated[str | tuple[str, str] | None, BeforeValidator(_index)]
Nodata = Annotated[float | Literal["none"], BeforeValidator(_nodata)]
Bounds = Annotated[tuple[float, float, float, float], BeforeValidator(_bounds)]
Crs = Annotated[str, BeforeValidator(_crs)]
