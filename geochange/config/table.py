"""Reads a CSV table as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from geochange.errors import InputError

MAX_TABLE_BYTES = 64 << 20
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows; titles and notes may stand above it


@dataclass(frozen=True)
class Row:
    """One row: its line in the file, and its trimmed cells by lower-case column name. An empty cell is ''."""

    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]


def read_text(path: Path, limit: int) -> str:
    """A UTF-8 file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise InputError(f"{path}:1: the file is over the limit of {limit >> 20} MB.")
        return data.decode("utf-8-sig")
    except OSError as cause:
        raise InputError(f"{path}: cannot be read: {cause.strerror}. Check the path.") from None
    except UnicodeDecodeError as cause:
        line = data.count(b"\n", 0, cause.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_table(path: str | Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first one that names all `required` columns, without the empty ones.

    The header decides between comma, semicolon, tab and bar. Cells stay text.
    """
    path = Path(path)
    text = read_text(path, MAX_TABLE_BYTES)
    delimiter, header_line, columns = _find_header(text, required, path)
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path}:{header_line}: the column '{repeated[0]}' appears twice. Remove or rename one.")
    rows = []
    try:
        for line, cells in _records(text, delimiter):
            if line <= header_line or [_column(cell) for cell in cells] == columns:
                continue
            if any(cells[len(columns) :]):
                raise InputError(
                    f"{path}:{line}: this row has more cells than the header. "
                    f"Put a value that holds {delimiter!r} in double quotes."
                )
            cells += [""] * (len(columns) - len(cells))
            rows.append(Row(line, {name: cell for name, cell in zip(columns, cells, strict=False) if name}))
    except csv.Error as cause:
        raise InputError(f"{path}:{cause}. Check its quotes.") from None
    return rows


def _column(cell: str) -> str:
    return re.sub(r"\s+", "_", cell.lower())


def _records(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as cause:
        raise csv.Error(f"{line}: this row is not valid CSV: {cause}") from None


def _find_header(text: str, required: Sequence[str], path: Path) -> tuple[str, int, list[str]]:
    start = text[: csv.field_size_limit()]
    candidates = [
        (delimiter, line, [_column(cell) for cell in cells])
        for delimiter in _DELIMITERS
        for _, (line, cells) in zip(range(_HEADER_WITHIN), _records(start, delimiter, strict=False), strict=False)
    ]
    best = max(candidates, key=lambda c: (len({*required} & {*c[2]}), -c[1], len(c[2])), default=(",", 1, []))
    if missing := [name for name in required if name not in best[2]]:
        raise InputError(
            f"{path}:{best[1]}: there is no column named {' or '.join(missing)}. "
            f"The table needs a header row with {', '.join(required)}."
        )
    return best
