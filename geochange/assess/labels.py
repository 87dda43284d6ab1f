"""What people write in a `reference` field."""

import re
import unicodedata
from collections.abc import Sequence

from geochange.core.classing import MapClass
from geochange.core.pixels import CHANGED, UNCHANGED
from geochange.errors import InputError

_WORDS = {
    **dict.fromkeys(("changed", "change", "yes", "y", "true"), CHANGED),
    **dict.fromkeys(("unchanged", "nochange", "notchanged", "no", "n", "false"), UNCHANGED),
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?")


class Labels:
    """Reads labels as the strata of a map: 0 unchanged, then 1 changed or else each of its `classes`."""

    def __init__(self, classes: Sequence[MapClass] = ()) -> None:
        self._classes, self._numbers = classes, set[str]()
        changes = [n + 1 for n, one in enumerate(classes) if one.is_change] or [CHANGED]
        self._has_one_change = len(changes) == 1
        self._strata = {word: UNCHANGED for word, label in _WORDS.items() if label == UNCHANGED} | {"0": UNCHANGED}
        if self._has_one_change:
            self._strata |= {word: changes[0] for word, label in _WORDS.items() if label == CHANGED} | {"1": changes[0]}
        self._strata |= {str(one.value): n + 1 for n, one in enumerate(classes)}
        self._strata |= {_plain(one.name): n + 1 for n, one in enumerate(classes)}
        self._exact = {one.name: n + 1 for n, one in enumerate(classes)}  # two names may differ only in a minus sign

    @property
    def advice(self) -> str:
        if not self._classes:
            return "Write 1 or changed, 0 or unchanged"
        return f"Write one of unchanged, {', '.join(self._exact)}"

    def knows(self, text: str) -> bool:
        return _plain(text) in self._strata

    def read(self, text: str, where: str) -> int | None:
        """None if it is left blank."""
        word = _plain(text)
        if word not in self._strata and word not in _BLANKS:
            other = " For changed and unchanged alone, sample the mask." if word in _WORDS else ""
            raise InputError(f"{where}: the reference {text[:40]!r} is no class. {self.advice}.{other}")
        if self._strata.get(word):
            self._numbers.add(word)
        return self._exact.get(text.strip(), self._strata.get(word))

    def refuse_ambiguous(self, where: str) -> None:
        """After all are read. Among several classes, labels of only 0 and 1 probably mean unchanged and changed."""
        if self._numbers == {"1"} and not self._has_one_change:
            raise InputError(f"{where}: 1 could mean changed, or the class {self._classes[0].name}. {self.advice}.")


def _plain(text: str) -> str:
    """Without case, spaces or hyphens, and a whole number without its decimals."""
    text = re.sub(r"^\+?0*(\d+)([.,]0*)?$", r"\1", unicodedata.normalize("NFKC", text).strip())
    return re.sub(r"[\s_]|-(?!\d)", "", text.casefold())
