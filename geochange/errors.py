"""Every error that geochange raises on purpose. A message names the file, the cause and the fix."""


class GeochangeError(Exception):
    """A job could not be done, for a reason that the user can act on."""


class PipelineError(GeochangeError):
    """The pipeline, a flag or a keyword is wrong."""


class InputError(GeochangeError):
    """An input cannot be read, or the two dates cannot be compared."""


class OutputError(GeochangeError):
    """An output cannot be written, or must not be."""


class ClusterError(GeochangeError):
    """The dask cluster cannot run the job."""
