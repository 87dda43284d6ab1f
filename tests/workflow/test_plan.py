"""What a plan says, what makes a result stale, and the pipeline that `init` writes."""

import os
import re

import numpy as np
import pytest
import rasterio
from affine import Affine
from miniatures import landsat, sentinel2
from scenes import TRANSFORM, kappa, optical, radar, read, write, write_pair

import geochange
from geochange.cli.display import show_plans
from geochange.config.load import load_pipeline
from geochange.workflow.pipeline import check_pipeline
from geochange.workflow.starter import starter_pipeline

SCENE = optical()
AREA = '{"type": "Polygon", "coordinates": [[[14, 44], [16, 44], [16, 46], [14, 46], [14, 44]]]}'


@pytest.fixture
def job(tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK="NO"):
        write_pair(tmp_path, SCENE.before, SCENE.after, valid=np.ones(SCENE.truth.shape, bool))
    write(tmp_path / "SCL.tif", np.full(SCENE.truth.shape, 4, "uint8"))
    (tmp_path / "area.geojson").write_text(AREA)
    text = "before: before.tif\nafter: {path: after.tif, mask: SCL.tif}\naoi: area.geojson\noutput: {mask: mask.tif}"
    (tmp_path / "job.yaml").write_text(text)
    geochange.run(tmp_path / "job.yaml")
    return tmp_path / "job.yaml"


@pytest.mark.parametrize("name", ["before.tif", "after.tif", "after.tif.msk", "SCL.tif", "area.geojson"])
def test_every_file_that_is_read_makes_the_result_stale(job, name):
    os.utime(job.with_name(name), (0, 0))
    with pytest.raises(geochange.OutputError, match="overwrite"):
        geochange.run(job)


def test_settings_make_it_stale_but_computing_and_outputs_do_not(job):
    assert geochange.run(job, set=["compute.chunk=64", "compute.workers=1"]).status == "up_to_date"
    geochange.run(job, set=["output.summary=summary.json"])
    assert job.with_name("summary.json").exists()
    assert geochange.run(job, set=["after.mask.buffer=3"], overwrite=True).status == "done"


def test_check_shows_the_overlap_from_headers_alone(tmp_path, capsys):
    write(tmp_path / "a.tif", SCENE.before)
    later = write(tmp_path / "b.tif", SCENE.after[:, :, :100], transform=TRANSFORM @ Affine.translation(149.7, 0))
    os.truncate(later, 2000)
    (tmp_path / "job.yaml").write_text("before: a.tif\nafter: b.tif\noutput: {mask: mask.tif}")
    show_plans(check_pipeline(load_pipeline(tmp_path / "job.yaml")), batch=False, as_json=False)
    shown = capsys.readouterr().out
    assert re.search(r"overlap +25% of before, 50% of after", shown)
    assert all(words in shown for words in ("50 x 160 pixels", "b.tif is resampled", "nodata none", "mask.tif"))


def run_text(folder, text):
    (folder / "job.yaml").write_text(text)
    return geochange.run(folder / "job.yaml", overwrite=True)


@pytest.mark.parametrize("make", [sentinel2, landsat])
def test_init_for_products_runs_as_it_is_and_with_any_line_it_offers(tmp_path, make):
    text = starter_pipeline(str(make(tmp_path)), str(make(tmp_path, burnt=True)))
    assert run_text(tmp_path, text).verdict == "change"
    offers = re.findall(r"# (?:target|mask|bands):.*", text)
    assert len(offers) == 7
    for offer in set(offers):
        run_text(tmp_path, text.replace(offer, offer[2:]))


@pytest.mark.parametrize("unit", ["power", "db", "amplitude"])
def test_init_for_radar_proposes_the_unit(tmp_path, unit):
    scene = radar(unit=unit)
    dates = [(date * 500).astype("uint16") if unit == "amplitude" else date for date in scene[:2]]
    text = starter_pipeline(*write_pair(tmp_path, *dates, names=["VV"]))
    assert f"\nsar: {unit} " in text
    run_text(tmp_path, text.replace("# target: flood", "target: flood"))
    assert kappa(read(tmp_path / "out/change.tif"), scene.truth) > 0.85


def test_init_says_what_to_fix(tmp_path):
    assert "# To fix first: The dates have" in starter_pipeline(*write_pair(tmp_path, SCENE.before, SCENE.after[:3]))
