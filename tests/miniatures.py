"""Miniature Sentinel-2 and Landsat products of one simulated landscape, laid out as their producers do."""

import json
import math
import shutil
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.transform import from_origin
from scipy import ndimage

NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
SIDE = 96  # pixels of 20 m for Sentinel-2, and of 30 m for Landsat
BURN = np.s_[50:80, 20:60]
CLOUD = np.s_[8:24, 60:84]
CRS = "EPSG:32633"

_FOREST = np.array([0.03, 0.055, 0.035, 0.34, 0.15, 0.065])[:, None, None]
_CROP = np.array([0.055, 0.095, 0.08, 0.41, 0.23, 0.12])[:, None, None]
_ASH = np.array([0.045, 0.052, 0.062, 0.095, 0.175, 0.19])[:, None, None]


def ground(burnt=False, cloudy=False):
    """Reflectance by common name. The burnt date has its own noise."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((SIDE, SIDE)), 2)
    land = _FOREST + (_CROP - _FOREST) / (1 + np.exp(-field / field.std()))
    if burnt:
        land[:, *BURN] = _ASH
    if cloudy:
        land[:, *CLOUD] = 0.7
    return dict(zip(NAMES, land + np.random.default_rng(1 + burnt).normal(0, 0.002, land.shape), strict=True))


def area(window):
    flags = np.zeros((SIDE, SIDE), bool)
    flags[window] = True
    return flags


def _write(path, pixels, metres):
    path.parent.mkdir(parents=True, exist_ok=True)
    lossless_jpeg = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
    profile = lossless_jpeg if path.suffix == ".jp2" else {"driver": "GTiff"}
    height, width = pixels.shape
    grid = {"crs": CRS, "transform": from_origin(399_960, 5_000_040, metres, metres), "height": height, "width": width}
    with rasterio.open(path, "w", count=1, dtype=pixels.dtype, **grid, **profile) as file:
        file.write(pixels, 1)


_S2_SHOWS = {
    "B01": "blue", "B02": "blue", "B03": "green", "B04": "red", "B08": "nir", "B8A": "nir",
    "B11": "swir1", "B12": "swir2",
}  # fmt: skip
_S2_L1C = {10: ("B02", "B03", "B04", "B08"), 20: ("B8A", "B11", "B12"), 60: ("B01",)}
_S2_L2A = {10: _S2_L1C[10], 20: ("B02", "B03", "B04", "B8A", "B11", "B12", "SCL"), 60: ("B01", "B04", "SCL")}


def sentinel2(folder, burnt=False, cloudy=False, level=2, offset=-1000, offset_removed=False, extension=".jp2"):
    """A .SAFE folder. `offset=0` is a baseline before 04.00."""
    time, kind = ("20240815T100031" if burnt else "20230815T100031"), ("L1C", "L2A")[level - 1]
    safe = folder / f"S2A_MSI{kind}_{time}_N{'0510' if offset else '0300'}_R122_T33TUL_{time}.SAFE"
    reflectance, listed = ground(burnt, cloudy), ""
    for metres, codes in (_S2_L2A if level == 2 else _S2_L1C).items():
        for code in codes:
            if code == "SCL":
                stored = np.where(area(CLOUD) & cloudy, 9, 4).astype("uint8")
            else:
                stored = (reflectance[_S2_SHOWS[code]] * 10_000 - (0 if offset_removed else offset)).round()
                stored = stored.astype("uint16")
            stored = {10: stored.repeat(2, 0).repeat(2, 1), 20: stored, 60: stored[1::3, 1::3]}[metres]
            name = f"R{metres}m/T33TUL_{time}_{code}_{metres}m" if level == 2 else f"T33TUL_{time}_{code}"
            image = f"GRANULE/{kind}_T33TUL_A042000_{time}/IMG_DATA/{name}"
            _write(safe / (image + extension), stored, metres)
            listed += f"<IMAGE_FILE>{image}</IMAGE_FILE>\n"
    quantity, added = (("QUANTIFICATION_VALUE", "RADIO_ADD_OFFSET"), ("BOA_QUANTIFICATION_VALUE", "BOA_ADD_OFFSET"))[
        level - 1
    ]
    offsets = "".join(f'<{added} band_id="{band}">{offset}</{added}>\n' for band in range(13)) if offset else ""
    (safe / f"MTD_MSI{kind}.xml").write_text(
        f"""<?xml version="1.0" encoding="UTF-8"?>
<n1:User_Product xmlns:n1="urn:example:psd"><n1:General_Info>
<Product_Info><Product_Organisation><Granule_List>
<Granule imageFormat="{"JPEG2000" if extension == ".jp2" else "GeoTIFF"}">{listed}</Granule>
</Granule_List></Product_Organisation></Product_Info>
<Product_Image_Characteristics>
<{quantity} unit="none">10000</{quantity}>
<AOT_QUANTIFICATION_VALUE unit="none">1000.0</AOT_QUANTIFICATION_VALUE>
{offsets}</Product_Image_Characteristics>
</n1:General_Info></n1:User_Product>"""
    )
    return safe


def landsat(folder, burnt=False, cloudy=False, satellite=8, level=2, sun=60.0, metadata=("txt",)):
    """A Collection 2 folder. A Level 2 one repeats the keys of its Level 1 parent, as real ones do."""
    sensor, numbers = ("OLI_TIRS", (2, 3, 4, 5, 6, 7)) if satellite >= 8 else ("TM", (1, 2, 3, 4, 5, 7))
    kind, date = ("L1TP", "L2SP")[level - 1], "20240815" if burnt else "20230815"
    scene = f"L{'C' if satellite >= 8 else 'T'}0{satellite}_{kind}_190028_{date}_{date}_02_T1"
    folder /= scene
    files = {f"FILE_NAME_BAND_{n}": f"{scene}_{'SR_' * (level - 1)}B{n}.TIF" for n in numbers}
    for file, value in zip(files.values(), ground(burnt, cloudy).values(), strict=True):
        stored = (value + 0.2) / 2.75e-5 if level == 2 else (value * math.sin(math.radians(sun)) + 0.1) / 2e-5
        _write(folder / file, stored.round().astype("uint16"), 30)
    quality = f"{scene}_QA_PIXEL.TIF"
    _write(folder / quality, np.where(area(CLOUD) & cloudy, 22280, 21824).astype("uint16"), 30)

    def scaling(scale, offset):
        return {f"REFLECTANCE_{term}_BAND_{n}": v for n in numbers for term, v in (("MULT", scale), ("ADD", offset))}

    groups = {
        "PRODUCT_CONTENTS": {"PROCESSING_LEVEL": kind, **files, "FILE_NAME_QUALITY_L1_PIXEL": quality},
        "IMAGE_ATTRIBUTES": {"SENSOR_ID": sensor, "SUN_ELEVATION": str(sun)},
        **({"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": scaling("2.75e-05", "-0.2")} if level == 2 else {}),
        "LEVEL1_PROCESSING_RECORD": {"PROCESSING_LEVEL": "L1TP", **dict.fromkeys(files, "parent.TIF")},
        "LEVEL1_RADIOMETRIC_RESCALING": scaling("2.0000E-05", "-0.100000"),
    }
    for extension in metadata:
        (folder / f"{scene}_MTL.{extension}").write_text(_mtl(groups, extension))
    return folder


def _mtl(groups, extension):
    if extension == "json":
        return json.dumps({"LANDSAT_METADATA_FILE": groups})
    if extension == "xml":
        root = ElementTree.Element("LANDSAT_METADATA_FILE")
        for group, keys in groups.items():
            element = ElementTree.SubElement(root, group)
            for key, value in keys.items():
                ElementTree.SubElement(element, key).text = value
        return ElementTree.tostring(root, encoding="unicode")
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for group, keys in groups.items():
        values = [f'    {key} = "{v}"' if v[0].isalpha() else f"    {key} = {v}" for key, v in keys.items()]
        lines += [f"  GROUP = {group}", *values, f"  END_GROUP = {group}"]
    return "\n".join([*lines, "END_GROUP = LANDSAT_METADATA_FILE", "END", ""])


def packed(product):
    """The product as it is downloaded: a zip that holds the .SAFE folder, or a flat tar. The folder is removed."""
    if product.suffix == ".SAFE":
        archive = shutil.make_archive(str(product), "zip", product.parent, product.name)
    else:
        archive = shutil.make_archive(str(product), "tar", product)
    shutil.rmtree(product)
    return archive
