"""Reads a CSV table as spreadsheets save it."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from geochange.config.numbers import NumberStyle
from geochange.errors import InputError

MAX_TABLE_BYTES = 64 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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
    """A file of at most `limit` bytes, in one of the encodings that editors and spreadsheets save."""
    from charset_normalizer import from_bytes

    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as cause:
        raise InputError(f"{path}: cannot be read: {cause.strerror}. Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path}:1: the file is over the limit of {limit >> 20} MB.")
    # Tables and paths are not prose, so no reading is ruled out for looking unlike a language.
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False).best()
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}:1: this is a workbook or an archive, and not text. Save a table as CSV.")
    if text is None or "\0" in str(text):
        raise InputError(f"{path}:1: this is not UTF-8, UTF-16 or Windows-1252 text. Save the file as UTF-8.")
    return str(text)


def read_table(
    path: str | Path, required: Sequence[str], holds_numbers: Callable[[str], bool] = lambda _: False
) -> list[Row]:
    """The rows under the first one that names all `required` columns, without the empty ones.

    The header decides between comma, semicolon, tab and bar. Cells stay text, and those of a column that
    `holds_numbers` are rewritten with a decimal point.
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
    numeric = [name for name in columns if name and holds_numbers(name)]
    style = NumberStyle.of((row[name] for row in rows for name in numeric), delimiter)
    for row, name in itertools.product(rows, numeric):
        try:
            row.cells[name] = style.plain(row[name])
        except ValueError as cause:
            raise InputError(f"{path}:{row.line}: {name}: {cause}.") from None
    return rows


def with_cell(text: str, path: Path, required: Sequence[str], line: int, column: str, value: str) -> str:
    """The text of a table, with `value` in that column of the row that starts on `line`. All other rows stay."""
    delimiter, _, columns = _find_header(text, required, path)
    lines, row = io.StringIO(text, newline="").readlines(), io.StringIO()
    cells = next(reader := csv.reader(lines[line - 1 :], delimiter=delimiter, skipinitialspace=True))
    cells += [""] * (len(columns) - len(cells))
    cells[columns.index(column)] = value
    last = lines[(end := line - 1 + reader.line_num) - 1]
    csv.writer(row, delimiter=delimiter).writerow(cells)
    new = row.getvalue().removesuffix("\r\n") + last[len(last.rstrip("\r\n")) :]
    return "".join([*lines[: line - 1], new, *lines[end:]])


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
