"""Makes the local file in any name that GDAL reads absolute, so that it means the same in every process."""

import os
import re
from pathlib import Path
from urllib.parse import quote

_ARCHIVE_URL = re.compile(r"((?:zip|tar|gzip)(?:\+file)?://|file://)([^!]+)(.*)", re.DOTALL)
_VRT_URL = re.compile(r"(vrt://)([^?]+)(.*)", re.DOTALL)
_BRACED_ARCHIVE = re.compile(r"(/vsi(?:zip|tar|7z|rar)/\{)(.+)(\}.*)", re.DOTALL)
_ARCHIVE = re.compile(r"(/vsi(?:zip|tar|gzip|7z|rar)/)(.+)()", re.DOTALL)
_DRIVER = r"(?:[A-Z][A-Z0-9_]+|netcdf|hdf5):"
_QUOTED_SUBDATASET = re.compile(rf'({_DRIVER}[^"]*")([^"]+)(".*)')
_SUBDATASET = re.compile(rf"({_DRIVER}(?:\w+:)*?)((?:\w+://)?[^:]+\.\w+)((?::.*)?)")
_WRAPPERS = (_ARCHIVE_URL, _VRT_URL, _BRACED_ARCHIVE, _ARCHIVE, _QUOTED_SUBDATASET, _SUBDATASET)
_NOT_A_FILE = re.compile(r"[A-Za-z][\w+.-]+://|/vsi\w+[/?]|<VRTDataset|(?:PG|WMS|WMTS|WCS|EEDAI|STACIT):")


def is_local(name: str) -> bool:
    """Whether the name is a plain path, and not a URL or one of GDAL's virtual files."""
    return not _NOT_A_FILE.match(name)


def absolute_path(name: str, folder: Path) -> Path:
    try:
        os.fsencode(name)
    except UnicodeEncodeError:  # under a locale without these letters, files are still named in UTF-8
        name = os.fsdecode(name.encode(errors="surrogatepass"))
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on a file named ~draft.tif)
    if ".." not in path.parts:
        return path
    # Only the file system knows where .. leads from a linked folder. What follows it keeps its spelling.
    end = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


def absolute_source(name: str, folder: Path) -> str:
    """The name of an input in the form it was given, with the local file inside it starting from `folder`."""
    for wrapper in _WRAPPERS:
        if (found := wrapper.fullmatch(name)) and not os.path.lexists(folder / name):
            return found[1] + absolute_source(found[2], folder) + found[3]
    return str(absolute_path(name, folder)) if is_local(name) else with_encoded_query(name)


def with_encoded_query(name: str) -> str:
    """As a browser sends it. With no space or quote inside, its end can also be found in a message, to remove it."""
    address, mark, query = name.partition("?")
    if not re.match(r"(?:/vsi\w+/)*(?:[A-Za-z][\w+.-]+://|/vsicurl)", address):
        return name
    if re.match(r"(?:/vsi\w+/)*https?://", address):  # an object store's key is encoded by GDAL
        address = address.strip().replace(" ", "%20")
    return address + mark + re.sub(r'[\s"<>`]', lambda found: quote(found[0]), query.strip())
