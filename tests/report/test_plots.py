import subprocess
import sys

import numpy as np
import pytest

from geochange.core.histogram import Histogram
from geochange.core.mixture import fit_histogram
from geochange.errors import PipelineError
from geochange.report.plots import bar_heights, number, plot_fit, save_plot


def fitted(changed=0.2):
    rng = np.random.default_rng(0)
    image = np.where(rng.random((300, 300)) < changed, rng.normal(130, 20, (300, 300)), rng.normal(40, 9, (300, 300)))
    histogram = Histogram.of(image)
    return image, histogram, fit_histogram(histogram)


def test_the_curves_are_on_the_scale_of_the_bars():
    _, histogram, mixture = fitted()
    axes = plot_fit(histogram, mixture, threshold=mixture.threshold).axes[0]
    unchanged, changed, threshold = axes.lines
    heights, edges, _ = axes.patches[0].get_data()
    areas = [np.trapezoid(*line.get_data()[::-1]) / (edges[1] - edges[0]) for line in (unchanged, changed)]
    assert areas == pytest.approx([72_000, 18_000], rel=0.02)
    assert heights.sum() == pytest.approx(90_000, rel=0.002)
    assert threshold.get_xdata()[0] == mixture.threshold


def test_any_iteration_can_be_drawn():
    _, histogram, mixture = fitted()
    values, curve = plot_fit(histogram, mixture, threshold=None, iteration=0).axes[0].lines[1].get_data()
    assert values[curve.argmax()] == mixture.trace[0].changed.mean != mixture.changed.mean
    with pytest.raises(PipelineError, match="no iteration 900"):
        plot_fit(histogram, mixture, threshold=None, iteration=900)


def test_a_rare_class_stays_in_sight():
    _, histogram, mixture = fitted(changed=0.0004)
    axes = plot_fit(histogram, mixture, threshold=mixture.threshold).axes[0]
    assert axes.get_yscale() == "log" and axes.get_xlim()[1] > 150


def test_grey_levels_draw_no_comb():
    heights = bar_heights(Histogram(np.arange(200.0), np.full(200, 50)), np.linspace(0, 199, 141))
    assert heights == pytest.approx(np.full(140, 50 * 199 / 140))


def test_numbers_far_from_zero_keep_their_detail():
    assert (number(30007.3141, (30000, 30020)), number(2.31415, (0, 5))) == ("30007.31", "2.314")


def test_a_plot_is_saved_in_the_format_asked_for_and_shows_in_a_notebook(tmp_path):
    image, histogram, mixture = fitted()
    figure = plot_fit(histogram, mixture, threshold=mixture.threshold, difference=image)
    save_plot(figure, tmp_path / "fit.partial", "pdf")
    assert (tmp_path / "fit.partial").read_bytes().startswith(b"%PDF")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_pyplot_is_left_alone():
    code = "import sys, geochange.report.page; assert 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
