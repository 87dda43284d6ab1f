"""Vector files as they are shared, often as a zipped folder."""

import os
from pathlib import Path, PurePosixPath

from geochange.errors import InputError
from geochange.sources.products.files import archive_members, gdal_name

LAYER = "|layername="  # as QGIS writes it
_SUFFIXES = (".shp", ".gpkg", ".geojson", ".fgb", ".kml", ".gml", ".gdb", ".tab")


def vector_in(name: str, layer: str = "") -> str:
    """GDAL's name for the one vector file in a zip, at any depth, or for the one named `layer`. Other names stay."""
    if not (name.lower().endswith(".zip") and os.path.isfile(name)):  # noqa: PTH113 (false for any odd name)
        return name
    members = [PurePosixPath(member) for member in archive_members(Path(name))]
    # A geodatabase is a folder. macOS adds a hidden twin of every file.
    found = sorted(
        {path for member in members for path in (member, member.parent) if path.suffix.lower() in _SUFFIXES}
        - {member for member in members if member.name.startswith(".")}
        - {member.parent for member in members if "__MACOSX" in member.parts}
    )
    if all(path.suffix.lower() == ".shp" and len(path.parts) == 1 for path in found):
        return name  # GDAL shows these as the layers of the zip
    chosen = [path for path in found if path.stem == layer] or found
    if len(chosen) > 1:
        listed = "".join(f"\n  {gdal_name(Path(name), path)}" for path in chosen[:12])
        raise InputError(f"{name} holds {len(chosen)} vector files. Give one by its name:{listed}")
    return gdal_name(Path(name), chosen[0])
