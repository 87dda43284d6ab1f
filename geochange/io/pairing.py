"""Which band of one date is compared with which of the other, and the pairs that cannot be compared."""

from collections.abc import Mapping

from geochange.config.schema import Job, Source
from geochange.errors import InputError, PipelineError
from geochange.io.band_names import INDEX_BANDS, canonical, common_name, find_band, is_polarisation, pair_bands
from geochange.io.dates import Date, plan_date
from geochange.io.raster import Raster


def plan_dates(job: Job, arrays: Mapping[str, Raster]) -> dict[str, Date]:
    """`before` and `after` with their bands in step, or the `image` alone. `arrays` stand in for paths."""
    if job.image:
        image = plan_date(job.image, arrays.get("image"), None)
        if len(image.bands) != 1:
            raise InputError(
                f"{image.label} has {len(image.bands)} bands, and a difference image has one.\n"
                "Choose one with --bands, or compare two dates with `geochange detect`."
            )
        return {"image": image}
    if not job.before or not job.after:
        raise PipelineError("A job needs both before and after.")

    index = job.difference.index
    needed = INDEX_BANDS[index] if isinstance(index, str) else index
    before = plan_date(job.before, arrays.get("before"), needed)
    after = plan_date(job.after, arrays.get("after"), needed)
    if renamed := _numbers_as_names(job.before, job.after, before, after):
        after = plan_date(renamed, arrays.get("after"), needed)
    if needed:
        before, after = _index_bands(before, after, needed), _index_bands(after, before, needed)
    elif job.difference.method != "mad":
        after = _in_step(before, after)
    return {"before": before, "after": after}


def _numbers_as_names(first: Source, second: Source, before: Date, after: Date) -> Source | None:
    """One list of numbers for two files that order the same bands differently means the bands of `before`."""
    if first.bands != second.bands or not isinstance(first.bands, tuple) or before.level or after.level:
        return None
    chosen = [band.raster.names[band.index] for band in before.bands]
    available = [canonical(name or "") for name in after.rasters[0].names]
    if not all(name and available.count(canonical(name)) == 1 for name in chosen):
        return None
    numbers = tuple(available.index(canonical(str(name))) + 1 for name in chosen)
    unchanged = numbers == tuple(band.index + 1 for band in after.bands)
    return None if unchanged else second.model_copy(update={"bands": numbers})


def _in_step(before: Date, after: Date) -> Date:
    spelled = [{canonical(name) for name in date.names if name} for date in (before, after)]
    # B4 is red on one Landsat and near infrared on another.
    as_spelled = spelled[0] & spelled[1] and len({before.sensor, after.sensor} - {None}) < 2
    names = [date.names if as_spelled else date.common_names for date in (before, after)]
    return after.with_bands(pair_bands(names[0], names[1], (before.label, after.label)))


def _index_bands(date: Date, other: Date, needed: tuple[str, str]) -> Date:
    # A date without names pairs by position, so it goes by the other's.
    named = other if not any(date.names) and len(date.names) == len(other.names) else date
    wanted = [common_name(name, named.sensor) for name in needed]
    return date.with_bands([find_band(name, named.common_names, named.label) for name in wanted])


def refuse_incomparable(job: Job, before: Date, after: Date) -> None:
    if before.level and after.level and before.level != after.level:
        raise InputError(
            f"{before.label} is Level {before.level} and {after.label} is Level {after.level}.\n"
            "Haze would be mapped as change. Use the same processing level for both dates."
        )
    for band in (*before.bands, *after.bands):
        if not job.sar and (is_polarisation(band.name) or is_polarisation(band.raster.label)):
            raise InputError(
                f"{band.raster.label} is named like a radar image, and a file does not say its unit.\n"
                "Give it with --sar amplitude, --sar power or --sar db (sar: in a pipeline)."
            )
    one_signed_value = job.sar or job.difference.method == "index" or len(before.bands) == 1
    if job.difference.direction != "both" and not one_signed_value:
        raise PipelineError(
            f"direction needs one band, an index or SAR, but {before.label} has {len(before.bands)} bands.\n"
            "Choose one with --bands, or give --index."
        )
