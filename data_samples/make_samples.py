"""Write the simulated samples in this folder: `python data_samples/make_samples.py [FOLDER]`."""

import sys
from pathlib import Path

import numpy as np

from geochange.core.simulation.optical import clearing_pair
from geochange.core.simulation.radar import POLARISATIONS, flood_pair
from geochange.outputs.simulated import write_simulated
from geochange.workflow.demo import FILES, write_burn_sample

OLI_BANDS = range(2, 8)
GAIN, OFFSET = 2.75e-5, -0.2
QA_CLEAR, QA_CLOUD, QA_SHADOW = 21824, 22280, 23888


def write_flood_sample(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pair = flood_pair()
    for name, power in (("before", pair.before), ("after", pair.after)):
        # Speckle does not compress, so keep 8 significant bits: 0.03 dB.
        stored = (power.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
        write_simulated(folder / f"{name}.tif", stored, pixel_size=10, names=POLARISATIONS, nodata=0)
    write_simulated(folder / "truth.tif", pair.truth.astype(np.uint8), pixel_size=10)


def write_landsat_sample(folder: Path) -> None:
    pair = clearing_pair()
    quality = np.select([pair.cloud, pair.shadow], [QA_CLOUD, QA_SHADOW], QA_CLEAR).astype(np.uint16)
    write_landsat_product(folder, "2023-07-14", pair.before, np.full_like(quality, QA_CLEAR))
    write_landsat_product(folder, "2024-07-16", pair.after, quality)
    write_simulated(folder / "truth.tif", pair.truth.astype(np.uint8), pixel_size=30)


def write_landsat_product(parent: Path, date: str, reflectance: np.ndarray, quality: np.ndarray) -> None:
    """A Collection 2 Level 2 folder with the six reflective bands. Path and row 000 do not exist."""
    day = date.replace("-", "")
    product = f"LC08_L2SP_000000_{day}_{day}_02_T1"
    folder = parent / product
    folder.mkdir(parents=True, exist_ok=True)
    files = {f"FILE_NAME_BAND_{band}": f"{product}_SR_B{band}.TIF" for band in OLI_BANDS}
    for name, values in zip(files.values(), reflectance, strict=True):
        stored = (16 * np.round((values - OFFSET) / GAIN / 16)).astype(np.uint16)
        write_simulated(folder / name, stored, pixel_size=30, nodata=0)
    write_simulated(folder / f"{product}_QA_PIXEL.TIF", quality, pixel_size=30, nodata=1)
    groups = {
        "PRODUCT_CONTENTS": {
            "ORIGIN": "Simulated by geochange. Not a real place or event.",
            "LANDSAT_PRODUCT_ID": product,
            "PROCESSING_LEVEL": "L2SP",
            "COLLECTION_NUMBER": 2,
            **files,
            "FILE_NAME_QUALITY_L1_PIXEL": f"{product}_QA_PIXEL.TIF",
        },
        "IMAGE_ATTRIBUTES": {"SPACECRAFT_ID": "LANDSAT_8", "SENSOR_ID": "OLI_TIRS", "DATE_ACQUIRED": date},
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": {f"REFLECTANCE_MULT_BAND_{band}": GAIN for band in OLI_BANDS}
        | {f"REFLECTANCE_ADD_BAND_{band}": OFFSET for band in OLI_BANDS},
    }
    (folder / f"{product}_MTL.txt").write_text(metadata_text(groups), encoding="ascii")


def metadata_text(groups: dict[str, dict[str, object]]) -> str:
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for group, keys in groups.items():
        lines.append(f"  GROUP = {group}")
        lines += [f'    {key} = "{v}"' if isinstance(v, str) else f"    {key} = {v}" for key, v in keys.items()]
        lines.append(f"  END_GROUP = {group}")
    return "\n".join([*lines, "END_GROUP = LANDSAT_METADATA_FILE", "END", ""])


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    (root / "burn").mkdir(parents=True, exist_ok=True)
    write_burn_sample(*(root / "burn" / name for name in FILES))
    write_flood_sample(root / "flood")
    write_landsat_sample(root / "landsat")
