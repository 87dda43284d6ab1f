"""Recognises a Sentinel-2 or Landsat product: its folder, its metadata file or its archive."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from geochange.config.locations import is_local
from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.products import landsat, sentinel2
from geochange.sources.products.files import ARCHIVES, ProductFiles, archive_members, reading
from geochange.sources.products.product import Product, ProductBand

__all__ = ["Product", "ProductBand", "open_product", "products_in"]

_READERS = {sentinel2.METADATA: sentinel2.Sentinel2, landsat.METADATA: landsat.Landsat}
_RASTER_FOLDER_MARKS = {".zarray", ".zgroup", "zarr.json", "hdr.adf", "gdb"}  # folders that GDAL opens itself


def open_product(path: str) -> Product | None:
    """The product at a path, or None if that is plainly something else, such as a raster file."""
    if not is_local(path):
        name = PurePosixPath(redact(path)).name
        if _reader(name) or name.upper().endswith(".SAFE"):
            raise InputError(
                f"{redact(path)}: a whole product is read only from a local folder, zip or tar. "
                "Give that, or list the band files, as in bands: {red: URL, nir: URL}."
            )
        return None
    files = _locate(Path(path))
    reader = files and _reader(files.metadata_name)
    return reader(files) if files and reader else None


def products_in(path: str) -> list[str]:
    """The products in a folder that holds several: as folders, as archives, or with their files side by side."""
    if not os.path.isdir(path):  # noqa: PTH112
        return []
    with reading(folder := Path(path)):
        files = sorted(file for depth in ("*", "*/*", "*/*/*") for file in folder.glob(depth) if _reader(file.name))
        archives = sorted(file for file in folder.glob("*") if file.name.lower().endswith(ARCHIVES))
    unpacked = {file.with_suffix(""): file for file in files}.values()
    names = {part.partition(".")[0].removesuffix("_MTL") for f in unpacked for part in f.relative_to(folder).parts}
    packed = [file for file in archives if file.name.partition(".")[0] not in names and _locate(file)]
    return list(map(str, [*unpacked, *packed])) if len(unpacked) > 1 or packed else []


def _reader(name: str) -> type[Product] | None:
    return next((reader for pattern, reader in _READERS.items() if pattern.fullmatch(name)), None)


def _locate(path: Path) -> ProductFiles | None:
    # Unlike Path's, these tests are simply false for a name that is too long or out of reach.
    if os.path.isdir(path):  # noqa: PTH112
        with reading(path):
            return _in_folder(path)
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    if not path.name.lower().endswith(ARCHIVES):
        return ProductFiles(path)
    members = archive_members(path)
    metadata = _only_metadata(path, members)
    return ProductFiles(path, metadata, members) if metadata else None


def _in_folder(folder: Path) -> ProductFiles | None:
    names = [entry.name for entry in folder.iterdir()]
    if _RASTER_FOLDER_MARKS.intersection(names):
        return None
    # Unpacking often leaves the product one folder down.
    below = (str(entry.relative_to(folder)) for entry in folder.glob("*/*"))
    if metadata := _only_metadata(folder, names) or _only_metadata(folder, below):
        return ProductFiles(folder / metadata)
    raise InputError(
        f"{folder} is a folder with no MTD_MSIL2A.xml, MTD_MSIL1C.xml or Landsat _MTL file, so it is not a product.\n"
        "Give a raster file, or a pattern such as 'june/*.tif' for several scenes.\n"
        "If the folder has a file for each band, name them in a pipeline for `geochange run`:\n"
        "  before: {bands: {red: 2023/B4.tif, nir: 2023/B5.tif}}"
    )


def _only_metadata(place: Path, names: Iterable[str]) -> str | None:
    """The metadata file among the names. Landsat has up to three, which say the same."""
    paths = {name: PurePosixPath(name) for name in sorted(names)}
    found = {path.with_suffix(""): name for name, path in paths.items() if _reader(path.name)}
    if len(found) > 1:
        first, second, *_ = found.values()
        raise InputError(f"{place} holds {len(found)} products, such as {first} and {second}. Give one of those files.")
    if not found and any(
        path.parts[-2:-1] == ("measurement",) and path.name.startswith("s1") for path in paths.values()
    ):
        raise InputError(
            f"{place} is a raw Sentinel-1 product. It needs calibration and terrain correction first: "
            "give the resulting GeoTIFF, with --sar."
        )
    return next(iter(found.values()), None)
