"""When a scene was taken, and from which orbit, as far as its tags or its name tell. Times are UTC, without a zone."""

import datetime as dt
import re
from collections.abc import Mapping
from contextlib import suppress

_TAGS = (
    "ACQUISITIONDATETIME", "ACQUISITION_DATETIME", "ACQUISITION_DATE", "ACQUISITION_START_TIME", "DATE_ACQUIRED",
    "SENSING_TIME", "PRODUCT_START_TIME", "DATETIME", "DATE", "TIME",
)  # fmt: skip
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.:]?)(\d\d)\2(\d\d)(?:[T ](\d\d):?(\d\d):?(\d\d)|(?!\d))")
_DAY_OF_YEAR = re.compile(r"HLS\.[LS]30\.\w+\.(\d{7}T\d{6})")
_SENTINEL_1 = re.compile(r"(S1[AB])_\w+_\d{8}T\d{6}_\d{8}T\d{6}_(\d{6})_")
_FIRST_OF_CYCLE = {"S1A": 73, "S1B": 27}  # an absolute orbit that was relative orbit 1
_CYCLE = 175


def time_in(text: str) -> dt.datetime | None:
    """The first date in a name or a tag, such as 2024-08-10, 20240810 or 20240810T101559."""
    with suppress(ValueError):
        if found := _DAY_OF_YEAR.search(text):
            return dt.datetime.strptime(found[1], "%Y%jT%H%M%S")
    for found in _DAY.finditer(text):
        with suppress(ValueError):
            year, month, day, hour, minute, second = (int(found[group] or 0) for group in (1, 3, 4, 5, 6, 7))
            return dt.datetime(year, month, day, hour, minute, second)
    return None


def tagged_time(tags: Mapping[str, str]) -> dt.datetime | None:
    known = {key.upper(): value for key, value in tags.items()}
    return next(filter(None, (time_in(known[key]) for key in _TAGS if key in known)), None)


def time_in_name(path: str) -> dt.datetime | None:
    """From the file's own name, or else from its folder's."""
    return next(filter(None, map(time_in, reversed(path.rstrip("/").split("/")[-2:]))), None)


def orbit_in_name(path: str) -> int | None:
    """The relative orbit of a file that keeps the name of its Sentinel-1 product."""
    found = _SENTINEL_1.search(path)
    return (int(found[2]) - _FIRST_OF_CYCLE[found[1]]) % _CYCLE + 1 if found else None
