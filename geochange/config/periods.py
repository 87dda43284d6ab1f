"""Days and ranges of days, as they are typed."""

import datetime as dt
import re
from contextlib import suppress
from typing import NamedTuple

_DAY = r"\d{4}-\d\d?-\d\d?"
PERIOD = re.compile(rf"\s*({_DAY})\s*(?:/\s*({_DAY})\s*)?")
_OTHER_FORMS = "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y"


class Period(NamedTuple):
    """Both ends count."""

    first: dt.date
    last: dt.date

    @classmethod
    def read(cls, text: str) -> "Period":
        if not (found := PERIOD.fullmatch(_respelt(text))):
            raise ValueError(f"should be a day or a range, such as 2025-06-01 or 2025-06-01/2025-06-30, not '{text}'")
        period = cls(_day(found[1]), _day(found[2] or found[1]))
        if period.first > period.last:
            raise ValueError(f"{text} ends before it begins")
        return period

    def holds(self, time: dt.datetime | None) -> bool:
        return time is not None and self.first <= time.date() <= self.last

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}/{self.last}"


def _respelt(text: str) -> str:
    """A spreadsheet saves a day in its own country's way. Any other text stays as it is."""
    days = set[dt.date]()
    for form in _OTHER_FORMS:
        with suppress(ValueError):
            days.add(dt.datetime.strptime(text.strip(), form).date())
    if len(days) > 1:
        raise ValueError(f"{text} could be {' or '.join(map(str, sorted(days)))}. Write it as one of those")
    return str(days.pop()) if days else text


def _day(text: str) -> dt.date:
    try:
        return dt.date(*map(int, text.split("-")))
    except ValueError:
        raise ValueError(f"{text} is not a day of the calendar. Write year-month-day") from None
