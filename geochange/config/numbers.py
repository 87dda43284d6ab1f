"""Numbers as people and spreadsheets write them, with a decimal comma or with marks between the thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_OTHER = {".": ",", ",": "."}
_PLAIN = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")
# Thousands are certain only with two marks, or beside a different decimal mark.
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,])\d{3}(?=[.,])(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class NumberStyle:
    """The marks that are known to be decimal, or to part thousands. A number such as 12.000 leaves that open."""

    decimal: frozenset[str] = frozenset(".")
    thousands: frozenset[str] = frozenset()

    @classmethod
    def of(cls, texts: Iterable[str], delimiter: str) -> "NumberStyle":
        """A table's, from its numbers. Spreadsheets use semicolons where the comma is the decimal mark."""
        decimal, thousands = set[str](), set[str]()
        for text in map(_closed_up, texts):
            if grouped := _GROUPED.fullmatch(text):
                thousands.add(grouped[1])
            elif (plain := _PLAIN.fullmatch(text)) and not _EITHER.fullmatch(text):
                decimal.add(plain[1])
        if len(decimal) != 1:
            decimal = {"," if delimiter == ";" else "."}
        return cls(frozenset(decimal - thousands | {_OTHER[mark] for mark in thousands}), frozenset(thousands))

    def plain(self, text: str) -> str:
        """The number as Python reads it. Other text stays as it is. Raises ValueError if it could be two numbers."""
        number = _closed_up(text)
        if (either := _EITHER.fullmatch(number)) and (either[1] in self.decimal) == (either[1] in self.thousands):
            whole, part = number.split(either[1])
            raise ValueError(
                f"{text} is ambiguous: {either[1]!r} may be the decimal mark or part the thousands. "
                f"Write {whole}{part}, or {whole}{either[1]}{part}0"
            )
        if grouped := _GROUPED.fullmatch(number) or (either if either and either[1] in self.thousands else None):
            number = number.replace(grouped[1], "")
        return number.replace(",", ".") if _PLAIN.fullmatch(number) or re.fullmatch(r"[+-]?\d+", number) else text


def _closed_up(text: str) -> str:
    return re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", text.strip()).replace("\u2212", "-")
