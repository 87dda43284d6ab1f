"""The page from end to end, in Chromium."""

import csv
import shutil

import numpy as np
import pytest
import scenes
from asking import decoded
from browsing import Tab, chromium
from jobs import CROP, PIPELINE, ROOF, SHAPE, radar_series, two_changes
from scenes import TRANSFORM, read

import geochange
from geochange.review.serving import reviewing
from geochange.workflow.assess import estimate_from_samples

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def on_screen(tab, shape=SHAPE):
    """The screen's colour at the middle of each pixel of the map."""
    x, y = tab.on_screen(shape, *np.indices(shape))
    return decoded(tab.page.screenshot())[y.astype(int), x.astype(int), :3].astype(int)


def test_clicks_correct_the_map_and_a_run_gives_what_was_on_the_screen(browser, tmp_path):
    job = two_changes(tmp_path)
    with reviewing(str(job)) as address:
        tab = Tab(browser, address).settled()
        tab.click(SHAPE, (40, 50)).click(SHAPE, (5, 190), button="right")
        tab.press("u", "d").click(SHAPE, (95, 115), (95, 160), (130, 160), (130, 115), (130, 115))
        tab.press("p").click(SHAPE, (75, 20)).press("z").settled()
        assert tab.text("counts") == "1 changed, 2 not"
        tab.page.reload()
        assert tab.settled().text("counts") == "1 changed, 2 not"
        tab.press("e").click(SHAPE, (5, 190)).settled().press("Control+s").shows("outcome", "wrote its outputs")

        tab.settled().page.evaluate(
            "for (const one of document.querySelectorAll('main > :not(#map), .leaflet-marker-pane, "
            ".leaflet-overlay-pane, .leaflet-control')) one.hidden = true"
        )
        tinted, plain = on_screen(tab), on_screen(tab.press("m"))
        assert not tab.faults and tab.text("area") in geochange.run(job).statement
    written = read(tmp_path / "out/change.tif")
    assert (written[ROOF] == 1).mean() > 0.9 and (written[CROP] == 1).mean() < 0.1
    # The outline's dark rim lies outside the change, and never adds red.
    is_amber = (tinted - plain)[..., 2] - (tinted - plain)[..., 0] > 20
    assert scenes.kappa(written, is_amber) > 0.98
    assert job.read_text() == PIPELINE + 'examples: "job.examples.gpkg"\n'


def test_the_keyboard_alone_works_the_page_and_names_stay_text(browser, tmp_path):
    name = "<img src=x onerror=throw(1)>"
    job = two_changes(tmp_path, names=(name, "green", "red", "nir")).rename(tmp_path / f"{name}.yaml")
    with reviewing(str(job)) as address:
        tab = Tab(browser, address).settled()
        assert tab.text("name") == job.name
        before, after = on_screen(tab.press("m", "f")), on_screen(tab.press("f"))
        assert np.abs(after - before)[ROOF].mean() > 40 > 10 > np.abs(after - before)[65:85, 20:180].mean()
        assert np.abs(on_screen(tab.press("b").settled()) - after)[CROP].mean() > 10

        tab.press("v", "Enter").settled()
        assert name in tab.text("values") and not tab.page.locator("aside img[src=x]").count()
        x, y = map(float, tab.text("place").split(","))
        col, row = map(int, ~TRANSFORM @ (x, y))
        assert abs(row - 80) + abs(col - 100) <= 2 and f"{read(tmp_path / 'after.tif')[1, row, col]:,}" in tab.text(
            "values"
        )

        fitted = tab.text("area")
        tab.page.focus("#threshold")
        tab.press("Home").shows("threshold-words", "yours")
        assert tab.text("area") != fitted
        tab.press("z").shows("threshold-words", "fitted")
        assert tab.settled().text("area") == fitted

        tab.press("n").shows("hint", "in the square")
        first = tab.settled().text("place")
        tab.press("c").shows("counts", "1 changed")
        assert tab.settled().text("place") != first and not tab.faults
    tab.press("u").shows("alert", "The server has stopped")


def test_a_sample_of_a_monitor_is_labelled_by_keys_and_ends_with_the_area(browser, tmp_path):
    job, points = radar_series(tmp_path, "scenes: s/*.tif\nsince: 2024-06-01"), tmp_path / "points.csv"
    geochange.run(job)
    pixels = [(30, 40), (5, 5), (40, 60), (70, 90), (75, 5), (50, 70), (10, 90)]
    points.write_text(
        "x,y,reference\n" + "".join("{},{},\n".format(*TRANSFORM @ (c + 0.5, r + 0.5)) for r, c in pixels)
    )
    with reviewing(str(job), samples=points) as address:
        tab = Tab(browser, address).settled()
        assert tab.page.locator("#history circle").count() == 20
        assert not tab.page.locator(".leaflet-mask-pane").count()
        tab.press("c", "c", "z", "u", "c").settled().page.reload()
        assert tab.settled().text("position") == "Point 4"
        tab.press("u", "c", "c", "s").shows("estimate", "±")
        shown, notes = tab.text("estimate"), tab.text("estimate-notes")
        assert not tab.faults
    labels = [row["reference"] for row in csv.DictReader(points.read_text().splitlines())]
    assert labels == ["changed", "unchanged", "changed", "unchanged", "changed", "changed", ""]
    area = estimate_from_samples(tmp_path / "out/change.tif", points, skip_unlabelled=True).changed_area
    assert shown == f"{area.value / 1e4:.2f} ± {area.ci95 / 1e4:.2f} ha" and "line 8" in notes
