"""The same pixels in any container, and the files that are refused."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from rasterio.control import GroundControlPoint
from scenes import CRS, TRANSFORM, kappa, optical, write, write_pair

import geochange

SCENE = optical()


def vrt_of(source):
    rasterio.shutil.copy(source, target := f"{source}.vrt", driver="VRT")
    return target


def zipped(*files):
    with zipfile.ZipFile(archive := Path(files[0]).with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as packed:
        for file in files:
            packed.write(file, Path(file).name)
    return str(archive)


def netcdf(path, values):
    rasterio.shutil.copy(write(path.with_suffix(".tif"), values.astype("int16")), path, driver="netCDF")
    return str(path)


def variables(path):
    return {f"b{n}": f'NETCDF:"{path}":Band{n}' for n in "1234"}


FORMS = {
    "striped": lambda f, a: write(f / "a.tif", a, compress="lzw", blockysize=1),
    "bigtiff": lambda f, a: write(f / "a.tif", a, bigtiff="yes", tiled=True, interleave="band"),
    "jpeg 2000": lambda f, a: write(f / "a.jp2", a, driver="JP2OpenJPEG", quality=100, reversible=True),
    "envi": lambda f, a: write(f / "a.img", a, driver="ENVI", interleave="bil"),
    "erdas": lambda f, a: write(f / "a.img", a, driver="HFA"),
    "vrt": lambda f, a: vrt_of(vrt_of(write(f / "a.tif", a))),
    "vrt url": lambda f, a: f"vrt://{write(f / 'a.tif', a[::-1])}?bands=4,3,2,1",
    "zip": lambda f, a: zipped(write(f / "a.tif", a)),
    "zip url": lambda f, a: f"zip://{zipped(write(f / 'a.tif', a))}!a.tif",
    "vsizip": lambda f, a: f"/vsizip/{zipped(write(f / 'a.tif', a), write(f / 'b.tif', a))}/b.tif",
    "netcdf": lambda f, a: netcdf(f / "a.nc", a),
    "netcdf variables": lambda f, a: {"bands": variables(netcdf(f / "a.nc", a))},
    "band files": lambda f, a: {"bands": {f"b{n}": write(f / f"{n}.tif", band) for n, band in enumerate(a)}},
    "tagged scale": lambda f, a: write(f / "a.tif", a * 2 + 1000, scale=0.5, offset=-500),
    "given scale": lambda f, a: {"path": write(f / "a.tif", a * 2, scale=7, offset=9), "scale": 0.5, "offset": 0},
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_pixels_and_knows_when_it_has_changed(tmp_path, form):
    before, after = write(tmp_path / "before.tif", SCENE.before), FORMS[form](tmp_path / "in", SCENE.after)
    found = geochange.open_pair(before, after)["after"]
    assert found.rio.transform().almost_equals(TRANSFORM)
    assert np.array_equal(found, SCENE.after)
    result = geochange.detect(before, after, output={"mask": tmp_path / "mask.tif"})
    assert result.write(tmp_path / "mask.tif").status == "up_to_date"
    for file in (tmp_path / "in").iterdir():
        if file.suffix != ".vrt":
            os.utime(file, (0, 0))
    assert geochange.detect(before, after).write(tmp_path / "mask.tif", overwrite=True).status == "done"


def test_variables_of_a_netcdf_file_are_chosen_like_bands(tmp_path):
    path = netcdf(tmp_path / "a.nc", np.concatenate([SCENE.after, SCENE.truth[None]]))
    mask = {"band": "Band5", "values": [1], "buffer": 0}
    found = geochange.open_pair(*[{"path": path, "bands": ["band3", 1], "mask": mask}] * 2)["after"]
    assert np.array_equal(found, np.where(SCENE.truth, np.nan, SCENE.after[[2, 0]]), equal_nan=True)


def test_band_files_at_mixed_resolutions_with_their_cloud_layer(tmp_path):
    coarse = {"transform": TRANSFORM @ Affine.scale(2)}
    files = {
        "B8A": write(tmp_path / "nir.tif", SCENE.after[0]),
        "B12": write(tmp_path / "swir.tif", SCENE.after[1, ::2, ::2], **coarse),
        "SCL": write(
            tmp_path / "classes.tif", np.where(np.arange(80)[:, None] < 5, 9, [[4] * 100]).astype("uint8"), **coarse
        ),
    }
    found = geochange.open_pair({"bands": files}, {"bands": files})["after"].values
    assert np.isnan(found[:, :7]).all()
    assert np.array_equal(found[0, 7:], SCENE.after[0].reshape(80, 2, 100, 2).mean((1, 3))[7:])
    assert np.array_equal(found[1, 7:], SCENE.after[1, 14::2, ::2])


@pytest.mark.parametrize("profile", [{"driver": "PNG"}, {"driver": "ENVI"}, {"transform": TRANSFORM}], ids=str)
def test_plain_images_work_and_have_no_areas(tmp_path, profile):
    dates = write_pair(tmp_path, SCENE.before[:3], SCENE.after[:3], **{"crs": None, "transform": None} | profile)
    result = geochange.detect(*dates)
    assert result.summary.changed_area_m2 is None
    assert kappa(result.mask, SCENE.truth) > 0.9


def test_a_colour_table_is_pointed_out(tmp_path):
    dates = write_pair(tmp_path, *((date[0] // 20).astype("uint8") for date in SCENE[:2]))
    for path, blue in zip(dates, (lambda level: level, lambda level: 255 - level), strict=True):
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {level: (level, level, blue(level)) for level in range(256)})
    assert [note[:24] for note in geochange.detect(*dates).summary.notes] == ["After has a colour table"]


def cut_short(path):
    os.truncate(path, Path(path).stat().st_size // 2)
    return path


def without_source(source):
    path = vrt_of(source)
    Path(source).unlink()
    return path


def mosaic_with_a_lost_half(path, values):
    halves = [write(path.with_name(f"{left}.tif"), values[:, :, left : left + 100]) for left in (0, 100)]
    source = (
        "<SimpleSource><SourceFilename>{0}</SourceFilename><SourceBand>{1}</SourceBand>"
        '<SrcRect xOff="0" yOff="0" xSize="100" ySize="160"/><DstRect xOff="{2}" yOff="0" xSize="100" ySize="160"/>'
        "</SimpleSource>"
    )
    bands = "".join(
        f'<VRTRasterBand dataType="UInt16">{source.format(halves[0], n, 0)}{source.format(halves[1], n, 100)}'
        "</VRTRasterBand>"
        for n in range(1, 5)
    )
    place = f"<SRS>{CRS}</SRS><GeoTransform>{','.join(map(str, TRANSFORM.to_gdal()))}</GeoTransform>"
    path.write_text(f'<VRTDataset rasterXSize="200" rasterYSize="160">{place}{bands}</VRTDataset>')
    Path(halves[1]).unlink()
    return path


def enormous(path):
    header = '<VRTDataset rasterXSize="2000000" rasterYSize="2000000"><VRTRasterBand dataType="Byte"/></VRTDataset>'
    path.write_text(header)
    return path


POINTS = [GroundControlPoint(r, c, *TRANSFORM @ (c, r)) for r in (0, 160) for c in (0, 200)]
REFUSED = {
    "do not overlap": lambda p, a: write(p, a, transform=TRANSFORM @ Affine.translation(200, 0)),
    "do not overlap.": lambda p, a: write(p, a, crs="EPSG:32611"),
    "no georeferencing": lambda p, a: write(p, a, crs=None, transform=None),
    "no CRS": lambda p, a: write(p, a, crs=None),
    "terrain correction": lambda p, a: write(p, a, transform=None, gcps=POINTS, crs=CRS),
    "numbers of bands": lambda p, a: write(p, a[:3]),
    "scale of 0": lambda p, a: write(p, a, scale=0),
    "complex": lambda p, a: write(p, a.astype("complex64")),
    "damaged or incomplete": lambda p, a: cut_short(write(p, a)),
    "shorter than its header": lambda p, a: cut_short(write(p, a, driver="ENVI")),
    "refers to is missing": lambda p, a: without_source(write(p, a)),
    "100.tif": mosaic_with_a_lost_half,
    "damaged": lambda p, a: cut_short(write(p.with_suffix(".jp2"), a, driver="JP2OpenJPEG")),
    "2 known rasters": lambda p, a: zipped(write(p, a), write(p.with_name("other.tif"), a)),
    r"limit of 10\^12": lambda p, a: enormous(p),
    "limit of 2,000": lambda p, a: write(p, np.ones((2001, 2, 2), "uint8")),
    "does not exist": lambda p, a: p,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_pair_that_cannot_be_compared_is_refused_and_writes_nothing(tmp_path, cause):
    before, after = write(tmp_path / "good.tif", SCENE.before), REFUSED[cause](tmp_path / "bad.tif", SCENE.after)
    with pytest.raises(geochange.InputError, match=cause) as error:
        geochange.detect(before, after, output={"mask": tmp_path / "out/mask.tif"})
    assert "bad." in str(error.value)
    assert not list(tmp_path.glob("out/*"))
