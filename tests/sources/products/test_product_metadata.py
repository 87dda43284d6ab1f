import shutil
import zipfile

import numpy as np
import pytest
import rasterio
from miniatures import NAMES, ground, landsat, packed, sentinel2

from geochange.errors import InputError
from geochange.sources.products.recognition import open_product


def assert_gives_the_ground(path):
    product = open_product(str(path))
    bands = product.bands()
    assert tuple(band.name for band in bands) == NAMES
    for band in bands:
        with rasterio.open(band.path) as file:
            stored = file.read(1)[:: file.height // 96, :: file.width // 96]
        np.testing.assert_allclose(stored * band.scale + band.offset, ground()[band.name], atol=1e-4)
    return product


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("offset", [0, -1000])
def test_sentinel2_gives_reflectance_at_any_baseline(tmp_path, level, offset):
    product = assert_gives_the_ground(sentinel2(tmp_path, level=level, offset=offset))
    assert (product.sensor, product.level) == ("Sentinel-2", level)
    if level == 2:
        assert (product.mask.kind, product.mask.path[-11:]) == ("sentinel2_scl", "SCL_20m.jp2")
    else:
        assert product.mask is None
        assert "not masked" in product.notes[0]


@pytest.mark.parametrize("removed", [False, True])
def test_an_offset_is_not_removed_twice(tmp_path, removed):
    product = assert_gives_the_ground(sentinel2(tmp_path, extension=".tif", offset_removed=removed))
    assert bool(product.notes) == removed


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (["red", "nir"], {"red": "B04_10m", "nir": "B08_10m"}),
        (["B4", "b08", 2], {"red": "B04_10m", "nir": "B08_10m", "blue": "B02_10m"}),
        (["nir", "swir2"], {"nir": "B8A_20m", "swir2": "B12_20m"}),
        (["red", "B8A"], {"red": "B04_20m", "nir": "B8A_20m"}),
        (["B8", "B12"], {"nir": "B08_10m", "swir2": "B12_20m"}),
        (["nir", "B8A"], {"nir": "B08_10m", "nir08": "B8A_20m"}),
        (["B1"], {"coastal": "B01_60m"}),
    ],
)
def test_sentinel2_is_read_at_10_m_only_when_every_band_is(tmp_path, chosen, expected):
    bands = open_product(str(sentinel2(tmp_path, extension=".tif"))).bands(chosen)
    assert {band.name: band.path[-11:-4] for band in bands} == expected


@pytest.mark.parametrize("metadata", [["txt"], ["xml"], ["json"], ["txt", "xml", "json"]])
@pytest.mark.parametrize(("satellite", "level"), [(8, 2), (5, 2), (9, 1)])
def test_landsat_gives_reflectance_under_any_sun(tmp_path, metadata, satellite, level):
    product = assert_gives_the_ground(landsat(tmp_path, satellite=satellite, level=level, sun=25, metadata=metadata))
    assert (product.level, product.mask.kind) == (level, "landsat_qa")


@pytest.mark.parametrize(("make", "pattern"), [(sentinel2, "MTD*"), (landsat, "*MTL*")])
def test_a_product_is_found_by_its_metadata_its_parent_or_its_archive(tmp_path, make, pattern):
    folder = make(tmp_path)
    (metadata,) = folder.glob(pattern)
    assert assert_gives_the_ground(metadata).files == (str(metadata),)
    assert assert_gives_the_ground(tmp_path).files == (str(metadata),)
    archive = packed(folder)
    product = assert_gives_the_ground(archive)
    assert product.files == (archive,)
    rasterio.open(product.mask.path).close()


def test_a_missing_file_matters_only_when_it_is_wanted(tmp_path):
    folder = landsat(tmp_path)
    for file in (*folder.glob("*B7.TIF"), *folder.glob("*QA_PIXEL*")):
        file.unlink()
    product = open_product(str(folder))
    assert len(product.bands(["red", "SR_B5"])) == 2
    with pytest.raises(InputError, match=r"SR_B7\.TIF, is missing"):
        product.bands()
    with pytest.raises(InputError, match="mask: none"):
        _ = product.mask
    with pytest.raises(InputError, match=r"no reflectance band B12.*swir2 \(B7\)"):
        product.bands(["B12"])
    with pytest.raises(InputError, match="twice"):
        product.bands(["red", "B4"])


def test_metadata_cannot_name_a_file_outside_the_product(tmp_path):
    folder = landsat(tmp_path)
    (metadata,), (band,) = folder.glob("*MTL*"), folder.glob("*B4.TIF")
    shutil.move(band, tmp_path)
    metadata.write_text(metadata.read_text().replace(band.name, f"../{band.name}"))
    with pytest.raises(InputError, match="missing"):
        open_product(str(folder)).bands()


def test_other_things_are_not_products(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.tif", "")
    (tmp_path / "cube.zarr").mkdir()
    for name in ("a.tif", "cube.zarr/.zgroup"):
        (tmp_path / name).touch()
    for name in ("a.zip", "a.tif", "gone.tif", "cube.zarr", "x" * 300):
        assert open_product(str(tmp_path / name)) is None
    assert open_product("s3://bucket/a.tif") is None


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        ({"B4.tif": ""}, ".", "a file for each band"),
        ({"a_MTL.txt": "GROUP = L1_METADATA_FILE\nGROUP = PRODUCT_METADATA\n"}, ".", "Collection 1"),
        ({"a_MTL.txt": "", "b_MTL.txt": ""}, ".", "holds 2 products"),
        ({"a_MTL.txt": ""}, ".", "damaged"),
        ({"a_MTL.json": "[]"}, ".", "damaged"),
        ({"MTD_MSIL2A.xml": "<unclosed"}, ".", "damaged"),
        ({"MTD_MSIL2A.xml": "<empty/>"}, ".", "QUANTIFICATION_VALUE"),
        ({"measurement/s1a-iw-grd-vv.tiff": ""}, ".", "terrain correction"),
        ({"a.zip": "cut short"}, "a.zip", "download it again"),
        ({"a.tar": "cut short"}, "a.tar", "download it again"),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(tmp_path, files, given, cause):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        open_product(str(tmp_path / given))
