"""The files that a pattern, or a folder of products, stands for."""

import glob
import os
import re
from pathlib import Path

from geochange.errors import InputError
from geochange.sources.products.recognition import products_in

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_SIDECAR = re.compile(r".*\.(aux\.xml|ovr|msk|tfw|tifw|pgw|jgw|j2w|wld|prj|hdr|qml|qmd)", re.IGNORECASE)


def is_pattern(name: str) -> bool:
    """An existing path, a URL or one of GDAL's virtual files never is."""
    is_plain = name.startswith("/") and not name.startswith("/vsi")
    return is_plain and not os.path.lexists(name) and bool(_WILDCARD.search(_split(name)[1]))


def _split(name: str) -> tuple[Path, str]:
    """The folders that exist are taken as they are spelt, even if they are called [2024]."""
    folder = next(folder for folder in Path(name).parents if os.path.lexists(folder))
    return folder, str(Path(name).relative_to(folder))


def expanded(name: str) -> list[str]:
    """In order of name. Anything else stands for itself."""
    if not is_pattern(name):
        return products_in(name) or [name]
    folder, pattern = _split(name)
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (Path.glob takes hidden files too)
    if not (files := sorted(str(folder / file) for file in found if not _SIDECAR.fullmatch(file))):
        raise InputError(
            f"{name} does not exist, and as a pattern it matches no file. Check its folder and its ending."
        )
    return files
