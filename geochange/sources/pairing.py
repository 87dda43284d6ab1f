"""Which band of one date is compared with which of the other, and the pairs that cannot be compared."""

from collections.abc import Mapping
from contextlib import suppress

from geochange.config.inputs import Source
from geochange.config.schema import Job
from geochange.errors import InputError, PipelineError
from geochange.sources.band_names import (
    INDEX_BANDS,
    band_in_file_name,
    canonical,
    common_name,
    common_names,
    find_band,
    is_polarisation,
    pair_bands,
)
from geochange.sources.products.offsets import with_true_offset
from geochange.sources.raster import Raster
from geochange.sources.scene import Scene, plan_scene


def plan_dates(job: Job, arrays: Mapping[str, Raster]) -> dict[str, Scene]:
    """`before` and `after` with their bands in step, or the `image` alone. `arrays` stand in for paths."""
    if job.image:
        image = plan_scene(job.image, arrays.get("image"), None)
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
    first, second = (_with_index_numbers(source, needed) for source in (job.before, job.after))
    before, after = plan_scene(first, arrays.get("before"), needed), plan_scene(second, arrays.get("after"), needed)
    if renamed := _numbers_as_names(first, second, before, after):
        after = plan_scene(renamed, arrays.get("after"), needed)
    if _differ_in_sensor(before, after):
        before = _like_landsat(first, before, arrays.get("before"), needed)
        after = _like_landsat(second, after, arrays.get("after"), needed)
        if not (needed or first.bands or second.bands or job.difference.method == "mad"):
            before, after = _shared_bands(before, after), _shared_bands(after, before)
    if needed:
        before, after = (
            _index_bands(date, other, needed) if source.bands or not _holds_index(date, needed) else date
            for source, date, other in ((job.before, before, after), (job.after, after, before))
        )
    elif job.difference.method != "mad":
        after = _in_step(before, after)
    else:
        with suppress(InputError):  # IR-MAD also compares unlike bands
            after = _in_step(before, after)
    if needed or (first.bands and first.bands == second.bands and job.difference.method != "mad"):
        _refuse_two_meanings(before, after)
    return {"before": with_true_offset(before, after), "after": with_true_offset(after, before)}


def _with_index_numbers(source: Source, needed: tuple[str, str] | None) -> Source:
    """A number in an index counts the bands of the file, as it does in `bands`."""
    if source.bands or not needed or not _has_number(needed):
        return source
    return source.model_copy(update={"bands": tuple(int(band) if band.isdecimal() else band for band in needed)})


def _has_number(bands: tuple[str, str]) -> bool:
    return any(band.isdecimal() for band in bands)


def _holds_index(date: Scene, needed: tuple[str, str]) -> bool:
    """Whether a date that chose no bands was opened with those of the index alone."""
    return date.level is not None or _has_number(needed)


def _differ_in_sensor(before: Scene, after: Scene) -> bool:
    """If so, one code can mean two bands: B4 is red on one Landsat and near infrared on another."""
    return len({before.sensor, after.sensor} - {None}) > 1


def _like_landsat(source: Source, date: Scene, array: Raster | None, needed: tuple[str, str] | None) -> Scene:
    """Sentinel-2 with B8A as its near infrared. That matches Landsat's, and HLS adjusts it to; B8 is far wider."""
    names, chosen = date.common_names, source.bands or needed or ()
    if date.sensor != "Sentinel-2" or "nir" not in names or date.level or isinstance(chosen, dict):
        return date
    if any(isinstance(band, int) or canonical(band) == "B8" for band in chosen):
        return date
    if "nir08" in names:
        return date.with_bands([position for position, name in enumerate(names) if name != "nir"])
    with suppress(InputError):  # it has no B8A
        narrow = tuple("B8A" if common_name(str(band), None) == "nir" else band for band in source.bands or ())
        return plan_scene(source.model_copy(update={"bands": narrow}), array, needed) if narrow else date
    return date


def _shared_bands(date: Scene, other: Scene) -> Scene:
    """Two sensors' whole stacks differ, so those bands are compared that both have."""
    ours, theirs = (common_names(scene.common_names) for scene in (date, other))
    shared = [position for position, name in enumerate(ours) if name and name in theirs]
    return date.with_bands(shared) if len(shared) >= 3 else date


def _numbers_as_names(first: Source, second: Source, before: Scene, after: Scene) -> Source | None:
    """One list of numbers for two files that order the same bands differently means the bands of `before`."""
    if first.bands != second.bands or not isinstance(first.bands, tuple) or before.level or after.level:
        return None
    if not any(isinstance(band, int) for band in first.bands) or len(before.rasters + after.rasters) > 2:
        return None
    files = before.rasters[0], after.rasters[0]
    spellings = [[common_names(file.names, file.label) for file in files]]
    if not _differ_in_sensor(before, after):
        spellings.insert(0, [[canonical(name or "") for name in file.names] for file in files])
    for names, available in spellings:
        chosen = [names[band.index] for band in before.bands]
        if all(name and available.count(name) == 1 for name in chosen):
            numbers = tuple(available.index(name) + 1 for name in chosen)
            unchanged = numbers == tuple(band.index + 1 for band in after.bands)
            return None if unchanged else second.model_copy(update={"bands": numbers})
    return None


def _in_step(before: Scene, after: Scene) -> Scene:
    spelled = [{canonical(name) for name in date.names if name} for date in (before, after)]
    as_spelled = spelled[0] & spelled[1] and not _differ_in_sensor(before, after)
    names = [date.names if as_spelled else date.common_names for date in (before, after)]
    return after.with_bands(pair_bands(names[0], names[1], (before.label, after.label)))


def _index_bands(date: Scene, other: Scene, needed: tuple[str, str]) -> Scene:
    # A date without names pairs by position, so it goes by the other's.
    named = other if not any(date.names) and len(date.names) == len(other.names) else date
    names = named.common_names
    wanted = [common_name(name, named.sensor) for name in needed]
    # A product calls its narrow near infrared nir when it has no other.
    wanted = ["nir" if name == "nir08" and named.level and name not in names else name for name in wanted]
    return date.with_bands([find_band(name, names, named.label) for name in wanted])


def _refuse_two_meanings(before: Scene, after: Scene) -> None:
    if not _differ_in_sensor(before, after):
        return
    for first, second in unlike_bands(before, after):
        raise InputError(
            f"The same choice of band is {first} in {before.label} ({before.sensor}), but {second} in {after.label} "
            f"({after.sensor}).\nChoose by the names that sensors share, as in --bands red,nir."
        )


def unlike_bands(before: Scene, after: Scene) -> list[tuple[str, str]]:
    """The partners that both have a name, their own or their file's, and not the same one."""

    def meaning(name: str, date: Scene) -> str:
        return common_name(name, date.sensor).replace("nir08", "nir")

    def names(date: Scene) -> list[str | None]:
        return [
            band.name or (band_in_file_name(date.label) if len(band.raster.bands) == 1 else None) for band in date.bands
        ]

    alike = not _differ_in_sensor(before, after)
    return [
        (meaning(first, before), meaning(second, after))
        for first, second in zip(names(before), names(after), strict=False)
        if first and second and meaning(first, before) != meaning(second, after)
        if not (alike and canonical(first) == canonical(second))
    ]


def refuse_incomparable(job: Job, before: Scene, after: Scene) -> None:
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
    if job.sar and "nir" in before.common_names:
        raise InputError(f"{before.label} has a near-infrared band, so it is not radar. Leave out --sar (sar:).")
    one_signed_value = job.sar or job.target or job.difference.method == "index" or len(before.bands) == 1
    if (job.difference.direction != "both" or job.decision.delta) and not one_signed_value:
        key = "decision.delta" if job.decision.delta else "direction"
        raise PipelineError(
            f"{key} needs one band, an index or SAR, but {before.label} has {len(before.bands)} bands.\n"
            "Choose one with --bands, or give --index."
        )
