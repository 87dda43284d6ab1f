"""Names in Windows-1252 on a UTF-8 system, as unpacked archives and mounted shares have."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyogrio.raw
import pytest
import scenes
import shapely

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")

ODD = os.fsdecode("forêt".encode("cp1252"))


def geochange(*arguments, folder):
    command = [sys.executable, "-m", "geochange", *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout)


def test_inputs_outputs_and_their_folder(tmp_path):
    scene, plain, folder = scenes.optical(), tmp_path / "plain", tmp_path / ODD
    scenes.write(plain / "x1.tif", scene.before)
    scenes.write(plain / "x2.img", scene.after, driver="ENVI")
    area = shapely.box(scenes.WEST, scenes.NORTH - 1000, scenes.WEST + 1500, scenes.NORTH)
    pyogrio.raw.write(plain / "x3.shp", shapely.to_wkb([area]), [], [], crs=scenes.CRS, geometry_type="Polygon")
    folder.mkdir()
    for file in plain.iterdir():
        shutil.copy(file, folder / file.name.replace("x", ODD, 1))

    def job(stem, where):
        outputs = "-o", f"{stem}.tif", "--polygons", f"{stem}.gpkg", "--report", f"{stem}.html"
        more = "--set", f"output.summary={stem}.json", "--set", f"output.plot={stem}.svg", "--set", f"name={stem}"
        return geochange(
            "detect", f"{stem}1.tif", f"{stem}2.img", "--aoi", f"{stem}3.shp", *outputs, *more, folder=where
        )

    expected, found = job("x", plain), job(ODD, folder)
    assert found.get("pixels") == expected["pixels"], found
    assert job(ODD, folder)["status"] == "up_to_date"
    assert {file.name for file in folder.iterdir()} == {file.name.replace("x", ODD, 1) for file in plain.iterdir()}
    assert np.array_equal(
        scenes.read(shutil.copy(folder / f"{ODD}.tif", tmp_path / "m.tif")), scenes.read(plain / "x.tif")
    )
    assert geochange("assess", f"{ODD}.tif", "--reference", f"{ODD}.gpkg", folder=folder)["kappa"] == 1
    assert "error" not in geochange("sample", f"{ODD}.tif", "-o", "points.gpkg", folder=folder)
    assert pyogrio.read_info(shutil.copy(folder / "points.gpkg", tmp_path / "p.gpkg"))["features"] > 0
    missing = geochange("detect", f"{ODD}1.tif", f"{ODD}9.tif", "-o", "n.tif", folder=folder)
    assert f"{ODD}9.tif does not exist" in missing["error"]
