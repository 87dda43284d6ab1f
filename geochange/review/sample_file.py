"""Writing one label into a file of sample points. Its other rows, columns and layers stay."""

from pathlib import Path

import shapely

from geochange.assess.points import Point, read_layer
from geochange.config.table import MAX_TABLE_BYTES, read_text, with_cell
from geochange.errors import InputError
from geochange.outputs.staging import Staging
from geochange.outputs.vector import GEOPACKAGE, LayerWriter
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
    layer, meta, _, shapes, columns = read_layer(path)
    fields = dict(zip(meta["fields"], columns, strict=True))
    name = next(name for name in fields if name.lower() == _FIELD)
    fields[name] = fields[name].astype(object)
    fields[name][position] = label or None
    with Staging([path := path.resolve()], inputs=(), overwrite=True) as staging:
        writer = LayerWriter(staging.draft(path), layer, meta["geometry_type"], meta["crs"], shown_as=path)
        writer.append(shapely.from_wkb(shapes), fields)
        writer.finish()
        staging.commit()
