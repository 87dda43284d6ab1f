"""What the workers of a cluster must see of a job's files and settings, and what they need not."""

import functools
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rasterio
import scenes
from clusters import only_on_linux, run
from loopback import Site

import geochange


@contextmanager
def private(folder):
    """A path to `folder` that leads nowhere in any other process."""
    descriptor = os.open(folder, os.O_RDONLY)
    yield f"/proc/self/fd/{os.dup2(descriptor, 900)}"
    os.close(descriptor)
    os.close(900)


@only_on_linux
def test_workers_need_not_see_the_output_folder(files, local, client, remote, tmp_path):
    with private(tmp_path) as folder:
        assert not any(client.run(os.path.exists, folder).values())
        run(files, f"{folder}/m.tif", remote, **{"output.polygons": f"{folder}/p.gpkg"})
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


@only_on_linux
def test_an_input_that_workers_cannot_see_is_named(remote, tmp_path):
    scenes.write_pair(tmp_path, *scenes.optical()[:2])
    with private(tmp_path) as folder, pytest.raises(geochange.InputError, match=r"(?s)worker.*900/before\.tif.*read"):
        run([f"{folder}/before.tif", f"{folder}/after.tif"], tmp_path / "m.tif", remote)


def test_gdal_settings_reach_the_workers(remote, tmp_path):
    """GDAL opens this kind of VRT only with a setting, which the workers were not started with."""
    before, after, truth = scenes.optical(bands=1)
    for name, values in (("before", before), ("after", after)):
        (tmp_path / f"{name}.vrt").write_text(
            '<VRTDataset rasterXSize="200" rasterYSize="160">'
            '<VRTRasterBand dataType="UInt16" band="1" subClass="VRTDerivedRasterBand">'
            "<PixelFunctionType>same</PixelFunctionType><PixelFunctionLanguage>Python</PixelFunctionLanguage>"
            "<PixelFunctionCode>def same(inputs, out, *args, **keys): out[:] = inputs[0]</PixelFunctionCode>"
            f"<SimpleSource><SourceFilename>{scenes.write(tmp_path / f'{name}.tif', values)}</SourceFilename>"
            "</SimpleSource></VRTRasterBand></VRTDataset>"
        )
    dates = tmp_path / "before.vrt", tmp_path / "after.vrt"
    with pytest.raises(geochange.InputError):
        run(dates, tmp_path / "m.tif", remote)
    with rasterio.Env(GDAL_VRT_ENABLE_PYTHON="YES"):
        run(dates, tmp_path / "m.tif", remote)
    assert scenes.kappa(scenes.read(tmp_path / "m.tif"), truth) > 0.8


@only_on_linux
@pytest.mark.parametrize("is_true_copy", [True, False])
def test_a_worker_must_have_the_version_that_the_job_was_planned_on(
    client, remote, tmp_path, monkeypatch, is_true_copy
):
    before, after = scenes.write_pair(tmp_path, *scenes.optical()[:2])
    (tmp_path / "theirs").mkdir()
    copy = shutil.copy(after if is_true_copy else before, tmp_path / "theirs/after.tif")
    os.utime(
        copy, (0, int(Path(after).stat().st_mtime) - (0 if is_true_copy else 5))
    )  # as tar keeps it: in whole seconds
    monkeypatch.chdir(tmp_path)
    client.run(os.chdir, tmp_path / "theirs")
    job = functools.partial(run, (before, "/proc/self/cwd/after.tif"), tmp_path / "m.tif", remote)
    if is_true_copy:
        assert job().verdict == "change"
    else:
        with pytest.raises(geochange.InputError, match=r"after\.tif is another version"):
            job()


def test_a_worker_forgets_the_earlier_version_of_a_url(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "site").mkdir()
    with Site(tmp_path / "site") as site:
        for seed in (1, 2):
            paths = scenes.write_pair(site.folder, *scenes.optical(seed)[:2], tiled=True)
            run([f"{site.url}/{Path(path).name}" for path in paths], tmp_path / f"{seed}.tif", remote)
            np.testing.assert_array_equal(scenes.read(tmp_path / f"{seed}.tif"), geochange.detect(*paths).mask)
