"""The files of a satellite product, in a folder or in the archive it was downloaded as."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from geochange.errors import InputError

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_RASTERS = (".tif", ".tiff", ".jp2", ".img", ".vrt")
_MAX_METADATA_BYTES = 16 << 20


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{path} cannot be read: {cause}. Check its permissions, or download it again.") from None


def archive_members(archive: Path) -> tuple[str, ...]:
    with reading(archive):
        if _is_zip(archive):
            with zipfile.ZipFile(archive) as zipped:
                return tuple(name.replace("\\", "/") for name in zipped.namelist())  # as PowerShell zips a folder
        with tarfile.open(archive) as tarred:
            return tuple(member.name for member in tarred if member.isfile())


def raster_in(name: str) -> str:
    """GDAL's name for the only raster in an archive. Any other name comes back as it is."""
    if not (name.lower().endswith(ARCHIVES) and os.path.isfile(name)):  # noqa: PTH113 (false for any odd name)
        return name
    members = (PurePosixPath(member) for member in archive_members(Path(name)))
    rasters = [member for member in members if member.suffix.lower() in _RASTERS and not member.name.startswith(".")]
    inside = [gdal_name(Path(name), member) for member in rasters]
    if len(inside) != 1:
        listed = "".join(f"\n  {member}" for member in inside[:12] or [gdal_name(Path(name), PurePosixPath("FILE"))])
        raise InputError(f"{name} holds {len(inside)} known rasters, and no product. Give one by its name:{listed}")
    return inside[0]


def gdal_name(archive: Path, member: PurePosixPath) -> str:
    return f"/{'vsizip' if _is_zip(archive) else 'vsitar'}/{archive}/{member}"


def _is_zip(archive: Path) -> bool:
    return archive.suffix.lower() == ".zip"


@dataclass(frozen=True)
class ProductFiles:
    """A product's metadata file and what lies beside it."""

    local: Path  # the metadata file, or the archive
    member: str | None = None  # the metadata file within the archive
    members: tuple[str, ...] = ()

    @property
    def metadata_name(self) -> str:
        return PurePosixPath(self.member or self.local).name

    def __str__(self) -> str:
        return f"{self.local}/{self.member}" if self.member else str(self.local)

    def read_metadata(self) -> bytes:
        with reading(self.local):
            if self.member is None:
                with self.local.open("rb") as plain:
                    return plain.read(_MAX_METADATA_BYTES)
            if _is_zip(self.local):
                place = self.members.index(self.member)
                with zipfile.ZipFile(self.local) as zipped, zipped.open(zipped.infolist()[place]) as packed:
                    return packed.read(_MAX_METADATA_BYTES)
            with tarfile.open(self.local) as tarred:
                stored = tarred.extractfile(self.member)
                return stored.read(_MAX_METADATA_BYTES) if stored else b""

    def find(self, relative: str) -> str | None:
        """GDAL's name for a file that the metadata lists, in any letter case. Never one outside the product."""
        path = PurePosixPath(relative)
        if path.is_absolute() or ".." in path.parts:
            return None
        if self.member is None:
            wanted = self.local.parent / path
            return next((str(f) for f in wanted.parent.glob("*") if f.name.lower() == wanted.name.lower()), None)
        inside = str(PurePosixPath(self.member).parent / path).lower()
        members = map(PurePosixPath, self.members)
        return next((gdal_name(self.local, m) for m in members if str(m).lower() == inside), None)
