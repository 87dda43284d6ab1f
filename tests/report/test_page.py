import base64
import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import asdict

import cv2
import numpy as np
import pytest
import scenes

import geochange
from geochange.core.classing import MapClass
from geochange.core.histogram import Histogram
from geochange.core.mixture import fit_histogram
from geochange.grid import Grid
from geochange.report.answer import Answer
from geochange.report.page import write_report
from geochange.results import Preview, Summary

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def dates(bands=3, shape=(60, 80)):
    rng = np.random.default_rng(0)
    before = rng.uniform(100, 200, (bands, *shape)).astype(np.float32)
    after = before + rng.normal(0, 3, before.shape).astype(np.float32)
    after[..., : shape[1] // 4] += 50
    after[..., -2:] = np.nan
    return before, after


def report(folder, before, after, *, sar=None, pipeline="before: a.tif\n", **fields):
    """The page about a plain change-vector job on these dates, and that job's mask."""
    difference = np.linalg.norm(after - before, axis=0) if len(after) else before[0]
    histogram = Histogram.of(difference)
    fit = fit_histogram(histogram)
    mask = np.where(np.isnan(difference), 255, difference > (fit.threshold or np.inf)).astype(np.uint8)
    pixels = {name: int((mask == value).sum()) for name, value in (("unchanged", 0), ("changed", 1), ("nodata", 255))}
    usual = {
        "status": "done",
        "name": None,
        "verdict": "change" if fit.threshold else "no_change",
        "reason": "The differences form two classes.",
        "threshold": fit.threshold,
        "overruled": False,
        "mixture": {"unchanged": asdict(fit.unchanged), "changed": asdict(fit.changed)},
        "separation": 4.0,
        "converged": fit.converged,
        "iterations": len(fit.trace) - 1,
        "pixels": pixels,
        "nodata_by_cause": {"cloud": pixels["nodata"], "outside_aoi": 0},
        "changed_area_m2": 100.0 * pixels["changed"],
        "method": "change vector",
        "bands": [f"band {number + 1}" for number in range(len(before))],
        "radiometry": {"gain": [1.075] * len(before), "offset": [-12.5] * len(before)},
        "shift": None,
        "grid": {"height": mask.shape[0], "width": mask.shape[1], "crs": "EPSG:32633", "pixel_size": 10.0},
        "inputs": {"before": "a.tif", "after": "b.tif"},
        "notes": [],
        "version": "1.0",
    }
    summary = Summary(**usual | fields)
    preview = Preview(before, after, difference, mask, tuple(summary.bands), sar)
    answer = Answer(Grid(*mask.shape, scenes.TRANSFORM, scenes.CRS), [MapClass(1, "changed", (230, 57, 43))], {})
    write_report(folder / "report.html", summary, histogram, fit, preview, pipeline, answer)
    return (folder / "report.html").read_text(encoding="utf-8"), mask


def words(page):
    return " ".join(html.unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page, flags=re.S)).split())


def chromium(page, action):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), action, f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


@pytest.fixture
def clipped_job(tmp_path):
    """The report of a tall pair that was clipped to a triangle, with one zone."""
    scene, (rows, cols) = scenes.optical(shape=(400, 200), bands=1), np.indices((400, 200))
    ring = [[14.9, 45], [15.1, 45], [15.1, 45.14], [14.9, 45.14], [14.9, 45]]
    zone = {
        "type": "Feature",
        "properties": {"name": "<i>South"},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }
    (tmp_path / "z.geojson").write_text(json.dumps(zone))
    pair = scenes.write_pair(tmp_path, *(date * (rows > cols) for date in scene[:2]), nodata=0)
    result = geochange.detect(*pair, zones=tmp_path / "z.geojson", classes={"breaks": 0, "names": "fell,<u>rose"})
    result.write(tmp_path / "m.tif", report=tmp_path / "r.html")
    return result, tmp_path / "r.html"


def test_the_answer_comes_first_and_fill_around_an_outline_is_not_unseen(clipped_job):
    result, path = clipped_job
    page = path.read_text(encoding="utf-8")
    text, rose = words(page), result.areas["<i>South"]["<u>rose"]
    places = [text.index(part) for part in ("The map", "500 m", "Hectares by zone", f" {rose / 1e4:.2f} ", "Hist")]
    assert places == sorted(places) and "<i>South" not in page and "<u>" not in page
    assert "Not seen 0 0% Outside the images 20,100" in text and "could not be seen" not in text


@pytest.mark.skipif(not (shutil.which("chromium") and shutil.which("pdftotext")), reason="needs Chromium and poppler")
def test_the_map_prints_on_the_first_page(clipped_job, tmp_path):
    chromium(clipped_job[1], f"--print-to-pdf={tmp_path / 'r.pdf'}")
    first = subprocess.check_output(["pdftotext", "-l", "1", tmp_path / "r.pdf", "-"], text=True)
    assert all(part in first for part in ("changed", "°E", "500 m", "Coordinates are WGS 84"))


def test_the_page_states_the_result_and_needs_no_other_file(tmp_path):
    page, _ = report(tmp_path, *dates(), notes=["After was resampled."])
    for fact in ("12.00 ha changed", "97.5% of the area", "band 2 1.075 -12.5", "After was resampled", "before: a.tif"):
        assert fact in words(page)
    assert all(link.startswith("data:image/") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "url(" not in page


def test_the_overlay_is_the_mask(tmp_path):
    page, mask = report(tmp_path, *dates())
    encoded = re.search(r'base64,([^"]*)" alt="The change mask"', page)[1]
    overlay = cv2.imdecode(np.frombuffer(base64.b64decode(html.unescape(encoded)), np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(overlay[..., 3] == 0, mask == 0)
    assert np.array_equal((overlay[..., 2] > 200) & (overlay[..., 0] < 100), mask == 1)


def test_text_stays_text(tmp_path):
    text = "</pre><b id=x>$\\frac{{ 7 * 7 }}$ é\udcff"
    fields = {"name": text, "reason": text, "method": text, "bands": [text], "notes": [text], "pipeline": text}
    page, _ = report(tmp_path, *dates(1), inputs={"before": text}, outputs={"mask": text}, **fields)
    assert "<b id=x" not in page and words(page).count(text[:-1]) >= 9


def test_doubts_are_stated(tmp_path):
    before, after = dates()
    after[:, :30] = np.nan
    text = words(report(tmp_path, before, after, converged=False, overruled=True)[0])
    assert "not converged" in text and "overruled" in text and "could not be seen" in text


def test_identical_plain_images_read_as_no_change(tmp_path):
    flat = np.zeros((2, 20, 20), np.float32)
    text = words(report(tmp_path, flat, flat, sar="power", changed_area_m2=None, radiometry={})[0])
    assert "No change found" in text and not re.search(r"\b(nan|None|inf)\b", text)


def test_a_ready_made_difference_has_no_swipe(tmp_path):
    image = dates(1)[1]
    text = words(report(tmp_path, image, image[:0], inputs={"image": "d.tif"})[0])
    assert "Difference image" in text and "Before" not in text and "Normalisation" not in text


def test_the_largest_preview_of_pure_noise_stays_small(tmp_path):
    assert len(report(tmp_path, *dates(shape=(1200, 1200)))[0]) < 5e6


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_every_picture_and_moves_the_swipe(tmp_path):
    page, _ = report(tmp_path, *dates())
    user = """<script>addEventListener("load", () => {
        const slider = document.querySelector(".swipe input");
        slider.value = 20;
        slider.dispatchEvent(new Event("input"));
        const broken = [...document.images].filter(image => !image.naturalWidth).length;
        document.body.textContent = `${broken} broken, ${getComputedStyle(document.querySelector(".before")).clipPath}`;
    })</script>"""
    (tmp_path / "used.html").write_text(page + user, encoding="utf-8")
    shown = chromium(tmp_path / "used.html", "--dump-dom")
    assert "0 broken, inset(0px 80% 0px 0px)" in shown
