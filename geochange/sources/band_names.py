"""What band names mean, and which band of one date goes with which of the other."""

import re
from collections.abc import Sequence

from geochange.errors import InputError

Names = Sequence[str | None]

# Each index is (first - second) / (first + second).
INDEX_BANDS: dict[str, tuple[str, str]] = {
    "ndvi": ("nir", "red"),
    "nbr": ("nir", "swir2"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir1"),
    "ndbi": ("swir1", "nir"),
}

SENSOR_BANDS: dict[str, dict[str, str]] = {
    "Sentinel-2": {
        "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "rededge1", "B6": "rededge2",
        "B7": "rededge3", "B8": "nir", "B8A": "nir08", "B9": "nir09", "B10": "cirrus", "B11": "swir1", "B12": "swir2",
    },
    "Landsat OLI": {
        "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "nir", "B6": "swir1", "B7": "swir2",
        "B8": "pan", "B9": "cirrus",
    },
    "Landsat TM": {"B1": "blue", "B2": "green", "B3": "red", "B4": "nir", "B5": "swir1", "B7": "swir2", "B8": "pan"},
}  # fmt: skip

_SENSOR_IN_FILE_NAME = {
    "Landsat OLI": r"L[CO]0?[89](?:_|\d{13})|HLS\.L30|landsat[-_ ]?[89](?!\d)",
    "Landsat TM": r"L(?:T0?[45]|E0?7)(?:_|\d{13})|landsat[-_ ]?[457](?!\d)",
    "Sentinel-2": r"S2[A-D](?:_|[12][AC]_)|T\d\d[A-Z]{3}_\d{8}T|HLS\.S30|sentinel[-_ ]?2(?!\d)",
}
_SENSOR_OF_BAND = {
    **dict.fromkeys(("B8A", "scl", "qa60"), "Sentinel-2"),
    **dict.fromkeys(("st_b10", "qa_aerosol"), "Landsat OLI"),
    **dict.fromkeys(("st_b6", "atmos_opacity"), "Landsat TM"),
}
_ALIASES = {
    "nearinfrared": "nir",
    "nearir": "nir",
    "nirbroad": "nir",
    "nirnarrow": "nir08",
    "narrownir": "nir08",
    "swir16": "swir1",
    "swir22": "swir2",
    "shortwaveinfrared1": "swir1",
    "shortwaveinfrared2": "swir2",
    "coastalaerosol": "coastal",
    "panchromatic": "pan",
} | {name: name for bands in SENSOR_BANDS.values() for name in bands.values()}
_QUALITY = re.compile(r"scl|fmask|aot|wvp|bqa|datamask|atmos_opacity|msk_.*|qa\d*|qa_.*|.*_qa")
# Words in the names of layers that exports carry beside the image: angles, distances, previews and quality scores.
_ANCILLARY = re.compile(
    r"[sv][za]a|raa|angles?|zenith|azimuth|incidence|lia|dist(ance)?|cdist|tci|visual|preview|thumbnail"
    r"|masks?|valid|nodata|clear|cld|snw|clm|clp|cs|clouds?|cloudmask|cirrus|shadows?|snow|haze|layover|udm\d?"
    r"|qa|qc|quality|g?flags?|probability|confidence|radsat|saturation|count|observations|doy|date|time|year"
    r"|aerosol|state|atran|[dtu]rad|emis|emsd|[sv]zen|raz|sun|solar|view|qf?\d|i?obs|obscov|pnt|scan|range|prob"
    r"|cloudscore|classification|vapou?r|true|truecolou?r|longitude|latitude|oa|msk|scl|fmask|aot|wvp|qa\d+"
)
_THERMAL = re.compile(r"st_.*|lwir\d*")
# GDAL's SENTINEL2 driver describes a band after a comma, and Sen2Cor's files end in their pixel size.
_DESCRIBED = re.compile(r"(b\d\d?a?|scl|aot|wvp|cld|snw|tci)(?:, .*|_[126]0m)")
_POLARISATION = re.compile(r"(?<![a-z0-9])(?:vv|vh|hh|hv)(?![a-z0-9])", re.IGNORECASE)


def canonical(name: str) -> str:
    """One spelling for each name: B4 for b04 or SR_B4, VV for vv, and otherwise lower case."""
    name = _undecorated(name)
    if described := _DESCRIBED.fullmatch(name):
        name = described[1]
    if numbered := re.fullmatch(r"b0*(\d+a?)", name):
        return f"B{numbered[1].upper()}"
    return name.upper() if _POLARISATION.fullmatch(name) else re.sub(r"(?<!\d)0+(?=\d)", "", name)


def _undecorated(name: str) -> str:
    """In lower case, without the level of processing, or the reducer that Earth Engine adds in a composite."""
    name = re.sub(r"^(?:sr|nbart?)_", "", name.strip().lower())
    band, _, reducer = name.rpartition("_")
    return band if reducer in ("median", "mean") and _is_spectral(band) else name


def is_quality(name: str | None) -> bool:
    """Whether the band describes the other bands, and not the ground."""
    return bool(name and _QUALITY.fullmatch(canonical(name)))


def ground_bands(names: Names, filename: str = "") -> list[int]:
    """The positions of the bands to compare by default. Knowing those is safer than knowing every other layer."""
    measured = [position for position, name in enumerate(names) if not is_quality(name)]
    ground = [position for position in measured if not _is_ancillary(names[position] or "")] or measured
    if not all(names):
        return ground
    sensor, named = sensor_of(names, filename), {position: str(names[position]) for position in ground}
    reflective = {*SENSOR_BANDS.get(sensor or "", {}).values()} - {"cirrus"}
    if len(own := [position for position, name in named.items() if common_name(name, sensor) in reflective]) > 1:
        return own
    return [position for position, name in named.items() if _POLARISATION.search(name)] or ground


def _is_spectral(word: str) -> bool:
    return word in _ALIASES.keys() - {"cirrus"} or bool(re.fullmatch(r"b\d\d?a?|vv|vh|hh|hv", word))


def _is_ancillary(name: str) -> bool:
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    # A name such as B4_2023_cloud_free or red_clear is still a band of the image.
    if any(map(_is_spectral, words[:1])):
        return bool(re.search("mask|angle|zenith|azimuth", name.lower())) and "masked" not in words
    return bool(_THERMAL.fullmatch(canonical(name))) or any(map(_ANCILLARY.fullmatch, words))


def is_polarisation(name: str | None) -> bool:
    """Whether a band or a file is named for a radar polarisation. Its folders do not count."""
    return bool(name and _POLARISATION.search(_file_name(name)))


def band_in_file_name(path: str) -> str | None:
    """The polarisation or band code that a one-band file is named for, as in T33TUL_B04_10m.jp2."""
    name = _file_name(path)
    found = _POLARISATION.findall(name) or re.findall(r"(?i)(?<![a-z0-9])b\d\d?a?(?![a-z0-9])", name)
    return found[0] if len(found) == 1 else None


def _file_name(path: str) -> str:
    return path.partition("?")[0].rpartition("/")[2]


def sensor_of(names: Names, filename: str = "") -> str | None:
    """The key of SENSOR_BANDS that the band names or the file's name give away."""
    codes = {canonical(name) for name in names if name}
    for band, sensor in _SENSOR_OF_BAND.items():
        if band in codes:
            return sensor
    # HLS gives both its sensors an Fmask, and Landsat's has no band 8 or 12. Only OLI has a reflective band 6.
    is_hls_landsat = {"fmask", "B5", "B6", "B7"} <= codes and not codes & {"B8", "B12"}
    is_level_1 = {"B10", "B11"} <= codes and bool(codes & {"qa_pixel", "qa_radsat", "bqa"})
    if is_hls_landsat or is_level_1 or any(name and name.lower().startswith("sr_b6") for name in names):
        return "Landsat OLI"
    # A cube that numbers all its bands has a B12 too.
    if "B12" in codes and "B13" not in codes and sum(bool(re.fullmatch(r"B\d+", code)) for code in codes) < 12:
        return "Sentinel-2"
    for sensor, pattern in _SENSOR_IN_FILE_NAME.items():
        if re.search(rf"(?<![a-z0-9])(?:{pattern})", _file_name(filename), re.IGNORECASE):
            return sensor
    # Nobody stacks Landsat's panchromatic band 8 with the red and leaves out band 5.
    numbered = {code for code in codes if re.fullmatch(r"B\d+", code)}
    return "Sentinel-2" if {"B4", "B8"} <= numbered <= {"B2", "B3", "B4", "B8", "B11"} else None


def common_name(name: str, sensor: str | None) -> str:
    """The name that sensors share, such as nir, or else the canonical one."""
    code = canonical(name)
    words = re.sub(r"[\W_]", "", _undecorated(name))
    return SENSOR_BANDS.get(sensor or "", {}).get(code) or _ALIASES.get(words, code)


def common_names(names: Names, filename: str = "") -> list[str]:
    """The common name of each band, or '' for one with no name. A narrow near infrared is nir if there is no other."""
    sensor = sensor_of(names, filename)
    common = [common_name(name, sensor) if name else "" for name in names]
    return common if "nir" in common else ["nir" if name == "nir08" else name for name in common]


def find_band(wanted: int | str, names: Names, filename: str = "") -> int:
    """The position, from 0, of the band with that name, or with that number from 1."""
    text = str(wanted)
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return int(text) - 1
    sensor = sensor_of(names, filename)
    spellings = (
        (text, names),
        (canonical(text), _canonical_names(names)),
        (common_name(text, sensor), [name and common_name(name, sensor) for name in names]),
        (common_name(text, None), common_names(names, filename)),
    )
    for name, known in spellings:
        found = [position for position, other in enumerate(known) if other == name]
        if len(found) > 1:
            raise InputError(f"{filename} has {len(found)} bands named {text}. Choose one by its number.")
        if found:
            return found[0]
    has = f"{len(names)} band{'s' * (len(names) != 1)}" + (f": {_listed(names)}" if any(names) else ", with no names")
    fix = "Choose among those." if text.isdecimal() else f"Say which is which, as in bands: {{{text}: NUMBER, ...}}."
    raise InputError(f"{filename} has no band {text}. It has {has}. {fix}")


def pair_bands(before: Names, after: Names, files: tuple[str, str] = ("before", "after")) -> list[int]:
    """For each band of before, the position of its partner in after. The files' names may tell the sensors."""
    listing = f"{files[0]} has {_listed(before)}; {files[1]} has {_listed(after)}"
    if len(before) != len(after):
        raise InputError(
            f"The dates have different numbers of bands, {len(before)} and {len(after)}: {listing}. "
            "Choose the same ones in both with --bands, or with bands: under each date."
        )
    spellings = [(common_names(before, files[0]), common_names(after, files[1]))]
    # B4 is red on one Landsat and near infrared on another.
    if len({sensor_of(before, files[0]), sensor_of(after, files[1])} - {None}) < 2:
        spellings.insert(0, (_canonical_names(before), _canonical_names(after)))
    for first, second in spellings:
        first, second = _distinct(first), _distinct(second)
        if set(first) == set(second):
            return [second.index(name) for name in first]
    if any({*first} & {*second} - {""} for first, second in spellings):
        raise InputError(
            f"The band names of the dates agree only in part: {listing}. Choose the shared ones with --bands, "
            "or name them alike under each date, as in bands: {red: 3, nir: 4}."
        )
    return list(range(len(before)))


def _canonical_names(names: Names) -> list[str]:
    return [canonical(name) if name else "" for name in names]


def _distinct(names: list[str]) -> list[str]:
    """Bands of one name, or of none, pair in their order."""
    return [f"{name}#{names[:position].count(name)}" for position, name in enumerate(names)]


def _listed(names: Names, most: int = 20) -> str:
    shown = [name or f"band {number}" for number, name in enumerate(names[:most], 1)]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")
