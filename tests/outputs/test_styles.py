import json
import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

from geochange.outputs.styles import CHANGE, COLOURS

CLASSES = np.uint8([[0, 1, 255]]).repeat(30, axis=0).repeat(20, axis=1)


@pytest.fixture
def mask(tmp_path):
    path = tmp_path / "change.tif"
    place = {"crs": "EPSG:32633", "transform": Affine(10, 0, 5e5, 0, -10, 5e6)}
    with rasterio.open(path, "w", driver="COG", width=60, height=30, count=1, dtype="uint8", nodata=255, **place) as f:
        f.write(CLASSES, 1)
        f.write_colormap(1, COLOURS)
    for sidecar, text in CHANGE.sidecars(path).items():
        sidecar.write_text(text)
    return path


@pytest.fixture
def qgis_python():
    for python in filter(None, (shutil.which("python3"), shutil.which("python3", path=os.defpath))):
        if subprocess.run([python, "-c", "import qgis"], capture_output=True).returncode == 0:
            return python
    pytest.skip("QGIS is not installed")


def test_gdal_sees_through_unchanged_ground(mask):
    with rasterio.open(mask) as file:
        assert (file.colormap(1)[0][3], file.colormap(1)[1], file.nodata) == (0, COLOURS[1], 255)


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL's programs are not installed")
def test_gdal_reads_the_category_names_and_the_attribute_table(mask):
    info = json.loads(subprocess.run(["gdalinfo", "-json", mask], capture_output=True, check=True).stdout)
    band = info["bands"][0]
    named = {0: "Unchanged", 1: "Changed", 255: "Not seen"}
    assert {value: name for value, name in enumerate(band["categories"]) if name} == named
    assert dict(row["f"][:2] for row in (band.get("rat") or info["rat"])["row"]) == named


def test_qgis_draws_three_classes_with_unseen_ground_grey(mask, qgis_python, tmp_path):
    command = [qgis_python, Path(__file__).with_name("render_in_qgis.py"), mask, tmp_path / "map.png"]
    headless = os.environ | {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path / "profile")}
    legend = json.loads(subprocess.run(command, env=headless, capture_output=True, check=True, timeout=120).stdout)
    assert legend == ["Unchanged", "Changed", "Not seen"]
    unchanged, changed, unseen = cv2.imread(str(tmp_path / "map.png"))[15, [10, 30, 50], ::-1].tolist()
    assert unchanged == [0, 128, 0], "the background should show through"
    assert (changed, unseen) == (list(COLOURS[1][:3]), list(COLOURS[255][:3]))
