"""Writing one label into a file of sample points. Its other rows, columns and layers stay."""

import sqlite3
from contextlib import closing
from pathlib import Path

from geochange.assess.points import Point, read_layer
from geochange.config.table import MAX_TABLE_BYTES, read_text, with_cell
from geochange.errors import InputError
from geochange.outputs.refusals import cannot_write
from geochange.outputs.staging import Staging
from geochange.outputs.vector import GEOPACKAGE
from geochange.review.files import replace_text

_FIELD = "reference"


def refuse_unwritable(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *GEOPACKAGE):
        raise InputError(f"Cannot write labels into {path}. Give the .csv or .gpkg file that `geochange sample` wrote.")


def write_label(path: Path, position: int, point: Point, label: str) -> None:
    """`point` was read from the file just now, at that `position`."""
    if path.suffix.lower() not in GEOPACKAGE:
        line = int(point.place.removeprefix("line "))
        return replace_text(
            path, with_cell(read_text(path, MAX_TABLE_BYTES), path, ("x", "y", _FIELD), line, _FIELD, label)
        )
    layer = read_layer(path)
    with Staging([path := path.resolve()], inputs=(), overwrite=True) as staging:
        try:
            with closing(sqlite3.connect(staging.draft(path))) as package, package:
                _set_reference(package, layer.name, int(layer.numbers[position]), label or None)
        except sqlite3.Error as error:
            raise cannot_write(path, error) from error
        staging.commit()


def _set_reference(package: sqlite3.Connection, layer: str, feature: int, label: str | None) -> None:
    """One cell is set. Writing the layer anew would renumber its features and change the types of other fields."""
    # The spatial index's triggers name these, but do nothing while a feature keeps its number and its place.
    for function in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
        package.create_function(f"ST_{function}", 1, lambda _: None)
    table = _quoted(layer)
    name, kind = package.execute(
        "SELECT name, type FROM pragma_table_info(?) WHERE lower(name) = ?", (layer, _FIELD)
    ).fetchone()
    if not kind.upper().startswith("TEXT"):  # a word in a field of numbers would be read as 0
        package.executescript(
            f"ALTER TABLE {table} RENAME {name} TO reference_as_number; ALTER TABLE {table} ADD {name} TEXT;"
            f"UPDATE {table} SET {name} = reference_as_number; ALTER TABLE {table} DROP reference_as_number"
        )
    package.execute(f"UPDATE {table} SET {name} = ? WHERE _rowid_ = ?", (label, feature))


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
