"""Whatever goes wrong in a job reaches its caller as a `GeochangeError`."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geochange.config.secrets import redact
from geochange.errors import GeochangeError, InputError
from geochange.sources.gdal import is_gdal_error


@contextmanager
def explained() -> Iterator[None]:
    """Also a decorator. The original error stays in `__cause__`."""
    try:
        yield
    except GeochangeError:
        raise
    except MemoryError as error:
        raise GeochangeError("There is not enough memory. Set fewer --workers or a smaller --chunk.") from error
    except Exception as error:
        if isinstance(error, OSError) or is_gdal_error(error):  # geochange words its own, so this is a lazy array's
            cause = str(error.__cause__ or error).rstrip(".")
            raise InputError(redact(f"A file could not be used: {cause}. Check that it is there and whole.")) from error
        place = traceback.extract_tb(error.__traceback__)[-1]
        what = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        raise GeochangeError(redact(f"Unexpected {what}: {error}\nIf the inputs are sound, report this.")) from error
