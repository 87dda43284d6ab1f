"""URLs, against a server on loopback."""

import itertools
import logging
import shutil
import subprocess
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from click.testing import CliRunner
from loopback import Site
from scenes import TRANSFORM, optical, read, write, write_pair

import geochange
from geochange.cli.assess import assess
from geochange.config.load import build_pipeline, load_pipeline
from geochange.engine.progress import Observer
from geochange.sources.raster import Raster
from geochange.workflow.pipeline import check_pipeline, run_pipeline
from geochange.workflow.starter import starter_pipeline

SCENE = optical()
SECRET = "hunter2"
PIXELS = 100_000  # a byte that lies well past the header


@pytest.fixture
def site(tmp_path, monkeypatch):
    write_pair(tmp_path / "site/bucket", SCENE.before, SCENE.after, tiled=True)
    with Site(tmp_path / "site") as server:
        # Without all of these, GDAL would ask the cloud's metadata address for credentials.
        settings = {
            "AWS_ACCESS_KEY_ID": f"id{SECRET}",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_S3_ENDPOINT": server.address,
            "CPL_AWS_EC2_API_ROOT_URL": server.url,
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
            "GDAL_HTTP_RETRY_DELAY": "0.01",
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return geochange.detect(*write_pair(tmp_path_factory.mktemp("clean"), SCENE.before, SCENE.after)).mask.values


FORMS = {
    "plain": "http://{0}/bucket/{1}.tif",
    "signed": f"http://{{0}}/bucket/{{1}}.tif?se=2030-01-01T00%3A00Z&sig={SECRET}",
    "password": f"http://me:{SECRET}@{{0}}/bucket/{{1}}.tif",
    "vsicurl": f"/vsicurl/http://{{0}}/bucket/{{1}}.tif?{SECRET}",
    "s3": "s3://bucket/{1}.tif",
}


def urls(site, form="plain"):
    return [FORMS[form].format(site.address, date) for date in ("before", "after")]


def run(folder, before, after, more="", **keys):
    (folder / "job.yaml").write_text(f"before: '{before}'\nafter: '{after}'\noutput:\n  mask: out/mask.tif\n{more}")
    return geochange.run(folder / "job.yaml", **keys)


@pytest.mark.parametrize("form", FORMS)
def test_a_url_gives_the_local_answer_and_keeps_its_secrets(tmp_path, site, clean, form, caplog, capfd):
    caplog.set_level(logging.DEBUG, "rasterio")
    summary = run(
        tmp_path, *urls(site, form), "  summary: out/summary.json\n" + "  report: out/r.html" * (form == "signed")
    )
    assert np.array_equal(read(tmp_path / "out/mask.tif"), clean)
    (site.folder / "bucket/after.tif").unlink()
    with pytest.raises(geochange.InputError, match=r"after\.tif") as error:
        run(tmp_path, *urls(site, form))
    written = [file.read_bytes().decode("latin1") for file in (tmp_path / "out").iterdir()]
    shown = [repr(summary), *traceback.format_exception(error.value), caplog.text, *capfd.readouterr(), *written]
    assert [line for text in shown for line in text.splitlines() if SECRET in line] == []


@pytest.mark.parametrize("form", ["plain", "signed", "s3"])
def test_the_etag_says_whether_a_result_is_up_to_date(tmp_path, site, form):
    dates = urls(site, form)
    first = run(tmp_path, *dates)
    assert run(tmp_path, *(url.replace(SECRET, "renewed") for url in dates)).status == "up_to_date"
    write(site.folder / "bucket/after.tif", optical(changed=0.2).after, tiled=True)
    assert run(tmp_path, *dates, overwrite=True).pixels["changed"] > 1.5 * first.pixels["changed"]


def test_masks_band_files_and_areas_keep_their_secrets_too(tmp_path, site, capsys):
    write(site.folder / "SCL.tif", np.full(SCENE.truth.shape, 4, "uint8"))
    write(site.folder / "red.tif", SCENE.after[0])
    area = '{"type": "Polygon", "coordinates": [[[14, 44], [16, 44], [16, 46], [14, 46], [14, 44]]]}'
    (site.folder / "area.geojson").write_text(area)
    red, layer, aoi = (f"{site.url}/{name}?sig={SECRET}" for name in ("red.tif", "SCL.tif", "area.geojson"))
    job = tmp_path / "job.yaml"
    date = f"{{bands: {{red: '{red}'}}, mask: '{layer}'}}"
    job.write_text(f"before: {date}\nafter: {date}\naoi: {aoi}\noutput: {{mask: mask.tif}}")
    shown = [check_pipeline(load_pipeline(job)), geochange.run(job), (tmp_path / "mask.tif").read_bytes()]
    shown += [starter_pipeline(red, red)]
    for key in ("aoi", "after.mask", "after.bands.red", "after.nodata", "sar", "after.bands", "output.report"):
        with pytest.raises(geochange.GeochangeError) as error:
            geochange.run(job, set=[f"{key}={site.url}/gone_SCL.tif?sig={SECRET}"])
        shown += traceback.format_exception(error.value)
    assert [text for text in map(str, [*shown, *capsys.readouterr()]) if SECRET in text] == []


def test_without_an_etag_nothing_is_up_to_date(tmp_path, site):
    site.behave(etags=False)
    run(tmp_path, *urls(site))
    assert run(tmp_path, *urls(site), overwrite=True).status == "done"


def test_a_local_vrt_follows_its_remote_source(tmp_path, site):
    before, after = urls(site)
    rasterio.shutil.copy(after, tmp_path / "after.vrt", driver="VRT")
    first = run(tmp_path, before, "after.vrt")
    assert run(tmp_path, before, "after.vrt").status == "up_to_date"
    write(site.folder / "bucket/after.tif", optical(changed=0.2).after, tiled=True)
    assert run(tmp_path, before, "after.vrt", overwrite=True).pixels["changed"] > 1.5 * first.pixels["changed"]


@pytest.mark.parametrize("fault", [429, 500, 503, "cut"])
@pytest.mark.parametrize("from_byte", [0, PIXELS], ids=["header", "pixels"])
def test_a_passing_fault_is_retried(site, clean, fault, from_byte):
    site.behave(fault=fault, times=2, from_byte=from_byte)
    assert np.array_equal(geochange.detect(*urls(site)).mask, clean)
    assert sum(bool(request["fault"]) for request in site.requests) == 2


def test_a_url_that_is_signed_for_get_alone(tmp_path, site, clean):
    site.behave(fault=403, method="HEAD")
    dates = [f"{url}?X-Amz-Credential=me&X-Amz-Signature={SECRET}" for url in urls(site)]
    run(tmp_path, *dates)
    assert np.array_equal(read(tmp_path / "out/mask.tif"), clean)
    assert run(tmp_path, *dates).status == "up_to_date"


@pytest.mark.parametrize(
    ("fault", "from_byte"), [(403, 0), (403, PIXELS), (503, 0), (503, PIXELS), ("cut", PIXELS), ("hang", 0)]
)
def test_a_lasting_fault_is_an_error_after_a_bounded_number_of_tries(tmp_path, site, monkeypatch, fault, from_byte):
    before, after = urls(site, "signed")
    if fault == "hang":
        before = site.folder / "bucket/before.tif"  # on a busy machine, an honest answer could take a second too
        monkeypatch.setenv("GDAL_HTTP_LOW_SPEED_TIME", "1")
        monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    site.behave(fault=fault, from_byte=from_byte)
    with pytest.raises(geochange.InputError, match=r"after\.tif") as error:
        run(tmp_path, before, after)
    assert SECRET not in str(error.value)
    assert len(site.requests) < 130
    assert not (tmp_path / "out/mask.tif").exists()


def test_a_server_that_ignores_ranges_is_named_as_the_cause(site):
    site.behave(ranges=False)
    with pytest.raises(geochange.InputError, match=r"(?s)before\.tif.*[Rr]ange.*[Dd]ownload the file"):
        geochange.detect(*urls(site))


def test_only_the_area_of_interest_and_its_margin_are_fetched(site):
    scene = optical(shape=(1280, 1280), bands=1)
    write_pair(site.folder / "bucket", scene.before, scene.after, tiled=True)
    geochange.detect(*urls(site), aoi=[*TRANSFORM @ (350, 420), *TRANSFORM @ (420, 350)]).mask.compute()
    assert sum(request["bytes"] for request in site.requests) < 0.15 * 2 * scene.before.nbytes


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate(tmp_path, site, clean):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with Site(site.folder, certificate, key) as secure:
        dates = [f"{secure.url}/bucket/{date}.tif" for date in ("before", "after")]
        with pytest.raises(geochange.InputError, match="certificate"):
            geochange.detect(*dates)
        with rasterio.Env(GDAL_CURL_CA_BUNDLE=str(certificate)):
            assert np.array_equal(geochange.detect(*dates).mask, clean)


def test_each_byte_is_fetched_once_and_only_likely_sidecars_are_asked_for(tmp_path, site):
    scene = optical(shape=(1280, 1536))  # rows of tiles over 2 MB, past which GDAL does not read ahead
    paths = write_pair(site.folder / "bucket", scene.before, scene.after, tiled=True, compress="deflate")
    run(tmp_path, *urls(site))
    assert sum(r["bytes"] for r in site.requests) < 1.1 * sum(Path(path).stat().st_size for path in paths)
    asked = {request["path"].removeprefix("/bucket/after") for request in site.requests if "after" in request["path"]}
    assert asked == {".tif", ".tif.aux.xml", ".tif.msk"}


def test_a_local_vrt_asks_for_no_sidecar_of_its_sources(tmp_path, site):
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        rasterio.shutil.copy(urls(site)[1], tmp_path / "after.vrt", driver="VRT")
    run(tmp_path, site.folder / "bucket/before.tif", "after.vrt")
    assert {request["path"] for request in site.requests} == {"/bucket/after.tif"}


def test_a_sidecar_mask_on_a_server_counts_unless_the_user_s_settings_hide_it(site):
    valid = np.full(SCENE.truth.shape, 255, "uint8")
    valid[:30] = 0
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(site.folder / "bucket/after.tif", "r+") as file:
        file.write_mask(valid)
    assert geochange.detect(*urls(site)).summary.pixels["nodata"] == 30 * 200
    site.behave()
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        assert geochange.detect(*urls(site)).summary.pixels["nodata"] == 0
    assert {request["path"] for request in site.requests} == {"/bucket/before.tif", "/bucket/after.tif"}


def test_a_world_file_on_a_server_places_its_image(site):
    write_pair(site.folder / "bucket", SCENE.before, SCENE.after, crs=None, profile="baseline", tfw=True)
    for sidecar in site.folder.glob("bucket/*.aux.xml"):
        sidecar.unlink()
    assert geochange.detect(*urls(site)).mask.rio.transform() == TRANSFORM


def test_one_thread_keeps_many_requests_in_flight(site, monkeypatch):
    scene = optical(shape=(1280, 1280), bands=1)
    write_pair(site.folder / "bucket", scene.before, scene.after, tiled=True)
    arrivals, enough, read_into = itertools.count(1), threading.Event(), Raster.read_into

    def among_many(*arguments):
        if next(arrivals) == 8:
            enough.set()
        assert enough.wait(120)
        read_into(*arguments)

    monkeypatch.setattr(Raster, "read_into", among_many)
    assert geochange.detect(*urls(site), compute={"workers": 1}).verdict == "change"


@pytest.mark.parametrize("compress", [None, "deflate"])
@pytest.mark.parametrize("stage", ["sample", "classify"])
def test_a_url_that_is_replaced_during_the_run_fails_the_job(tmp_path, site, stage, compress):
    write_pair(site.folder / "bucket", SCENE.before, SCENE.after, tiled=True, compress=compress)

    class Replacing(Observer):
        def advanced(self, name, done, total):
            if (name, done) == (stage, 0):
                write(site.folder / "bucket/after.tif", SCENE.before + 3, tiled=True, compress=compress)

    before, after = urls(site, "signed")
    pipeline = build_pipeline({"before": before, "after": after, "output.mask": tmp_path / "m.tif"})
    with pytest.raises(geochange.InputError, match=r"after\.tif\S* changed while") as error:
        run_pipeline(pipeline, Replacing(), overwrite=False)
    assert SECRET not in str(error.value)
    assert not (tmp_path / "m.tif").exists()


@pytest.mark.parametrize("query", [f'name=a; "b"&sig={SECRET}', f"sig=AB {SECRET}"])
def test_a_signature_after_a_space_is_in_no_error_or_table(site, tmp_path, query):
    gone, mask = f"{site.url}/bucket/gone.tif?{query}", write(tmp_path / "mask.tif", SCENE.truth.astype("uint8"))
    pairs = [{"name": "a", "before": mask, "after": gone}]
    pipeline = build_pipeline({"pairs": pairs, "output": {"mask": tmp_path / "out/{name}.tif"}})
    said = [run_pipeline(pipeline, Observer(), False)[0].error, pipeline.table.read_text()]
    for arguments in ([gone, "--reference", mask], [mask, "--reference", gone]):
        said.append(str(CliRunner().invoke(assess, arguments).exception))
    assert all("gone.tif" in text and SECRET not in text for text in said), said
