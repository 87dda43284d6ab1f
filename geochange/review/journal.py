"""The edits that are not saved yet. Each is on the disk before the page hears of it, so none can be lost."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from geochange.errors import InputError
from geochange.outputs.refusals import writing
from geochange.review.files import replace_text
from geochange.review.marks import Mark


class Edit(BaseModel):
    """A `threshold` of None leaves it to the fit."""

    action: Literal["add", "remove", "threshold"]
    mark: Mark | None = None
    threshold: FiniteFloat | None = None


_EDITS = TypeAdapter(list[Edit])


@dataclass(frozen=True)
class Choices:
    """All that the page can change of a job."""

    marks: tuple[Mark, ...]
    threshold: float | None

    def after(self, edit: Edit) -> Choices:
        if edit.mark is None:
            return Choices(self.marks, edit.threshold)
        marks = tuple(mark for mark in self.marks if mark.text != edit.mark.text)  # a second click changes the label
        marks += (edit.mark,) * (edit.action == "add")
        # The first example changes the units of the difference image, and so does removing the last.
        return Choices(marks, self.threshold if bool(marks) == bool(self.marks) else None)


@dataclass(frozen=True)
class Journal:
    """It is read anew each time, so that two reviews of one job keep each other's edits."""

    path: Path

    @classmethod
    def beside(cls, given: Path) -> Journal:
        return cls(given.with_name(f"{given.name}.review.json"))

    def read(self) -> list[Edit]:
        try:
            return _EDITS.validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return []
        except (OSError, ValidationError):
            raise InputError(f"{self.path} holds no edits that review can read. Mend it or move it away.") from None

    def write(self, edits: list[Edit]) -> None:
        if edits:
            replace_text(self.path, _EDITS.dump_json(edits, exclude_none=True).decode())
        else:
            with writing(self.path):
                self.path.unlink(missing_ok=True)
