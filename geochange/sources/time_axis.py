"""netCDF and Zarr files with a time axis. GDAL shows each step as a band, which here becomes a scene."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping

from geochange.config.inputs import Source
from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.gdal import current_settings, opened
from geochange.sources.raster import SeveralRasters
from geochange.sources.scene import variables_as_bands

_CONTAINER = re.compile(r"^(netcdf|zarr):|\.(nc4?|zarr)/?$", re.IGNORECASE)
_STEP = re.compile(r"NETCDF_DIM_(\w+)|DIM_(\w+)_(?:VALUE|INDEX)")
_UNITS = re.compile(r"(\w+?)s? since (\d+)-(\d+)-(\d+)(?:[T ](\d+):(\d+)(?::(\d+))?)?")
_SECONDS = {
    "day": 86400, "hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9
}  # fmt: skip
_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def time_steps(source: Source) -> list[tuple[Source, dt.datetime, str]]:
    """Each step's source, time and label. There are none without a time axis, or if `bands` picks steps by number."""
    if not (source.path and _CONTAINER.search(label := redact(source.path))):
        return []
    with opened(source.path, current_settings()) as dataset:
        inside = [] if dataset.count else list(dataset.subdatasets)
    is_chosen = bool(source.bands)
    if inside:
        source = variables_as_bands(source, SeveralRasters(label, inside))
        layers = {name: str(file) for name, file in source.bands.items()} if isinstance(source.bands, dict) else {}
    elif source.bands and any(isinstance(b, int) for b in getattr(source.bands, "values", lambda: source.bands)()):
        return []
    else:
        layers = {"": str(source.path)}
    times = {name: _times(file) for name, file in layers.items()}
    if len(steps := max(times.values(), key=len)) < 2:
        return []
    # Coordinates, and layers that do not change, are no bands of a scene.
    layers = {name: file for name, file in layers.items() if times[name] or is_chosen}
    for name in (name for name in layers if times[name] != steps):
        raise InputError(f"{label}: {name} does not have the time axis of the other variables. Choose with bands.")

    def at(number: int) -> Source:
        files = {name: f"vrt://{file}?bands={number}" for name, file in layers.items()}
        keys: dict[str, object] = {"path": None, "bands": files} if inside else {"path": files[""], "bands": None}
        if inside and not isinstance(source.mask, str | None) and source.mask.path in inside:
            layer = f"?bands={number}" * (_times(str(source.mask.path)) == steps)
            keys["mask"] = source.mask.model_copy(update={"path": f"vrt://{source.mask.path}{layer}"})
        return source.model_copy(update=keys)

    return [(at(number), time, f"{label} (step {number})") for number, time in enumerate(steps, 1)]


def _times(name: str) -> list[dt.datetime]:
    with opened(name, current_settings()) as dataset:
        whole, bands = dataset.tags(), [dataset.tags(number) for number in dataset.indexes]
    axes = {key: found[1] or found[2] for key in (bands[0] if bands else ()) if (found := _STEP.fullmatch(key))}
    names = dict.fromkeys(axes.values())  # one whose labels are text, as the names of bands are, has an index alone
    for key, axis in ((key, axis) for key, axis in axes.items() if not key.endswith("_INDEX")):
        if units := _UNITS.match(whole.get(f"{axis}#units") or bands[0].get(f"DIM_{axis}_UNIT") or ""):
            if len({band[key] for band in bands}) < len(bands) and len(names) > 1:
                raise InputError(f"{redact(name)} has the axes {', '.join(names)}. Open it with xarray.")
            return [_time(float(band[key]), units, whole, axis, name) for band in bands]
    return []


def _time(value: float, units: re.Match[str], tags: Mapping[str, str], axis: str, name: str) -> dt.datetime:
    if units[1] not in _SECONDS or tags.get(f"{axis}#calendar", "standard") not in _CALENDARS:
        raise InputError(f"{redact(name)} counts time in {units[0]}, or by a model's calendar. Open it with xarray.")
    year, month, day, hour, minute, second = (int(part or 0) for part in units.groups()[1:])
    return dt.datetime(year, month, day, hour, minute, second) + dt.timedelta(seconds=value * _SECONDS[units[1]])
