import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from geochange.core.histogram import Histogram
from geochange.core.mixture import Gaussian, bayes_threshold, fit_histogram
from geochange.errors import InputError, PipelineError


def drawn(size=30_000):
    rng = np.random.default_rng(1)
    return np.where(rng.random(size) < 0.15, rng.normal(110, 30, size), rng.normal(40, 11, size))


@pytest.mark.parametrize(("tied", "covariance"), [(False, "full"), (True, "tied")])
def test_the_fit_is_that_of_em_on_every_pixel(tied, covariance):
    image = drawn()
    other = GaussianMixture(2, covariance_type=covariance, tol=1e-9, max_iter=500, means_init=[[30], [150]])
    other.set_params(random_state=0).fit(image[:, None])
    fit = fit_histogram(Histogram.of(image), tied=tied)
    classes = (fit.unchanged, fit.changed)
    assert fit.converged
    assert [c.prior for c in classes] == pytest.approx(other.weights_, abs=2e-4)
    assert [c.mean for c in classes] == pytest.approx(other.means_.ravel(), abs=0.03)
    assert [c.variance for c in classes] == pytest.approx(np.resize(other.covariances_, 2), rel=0.002)
    assert fit.trace[-1].log_likelihood == pytest.approx(other.score(image[:, None]), abs=1e-3)
    assert other.predict([[fit.threshold - 0.05], [fit.threshold + 0.05]]).tolist() == [0, 1]


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (0.01, -5), (0.1, 1e9)])
def test_units_do_not_matter(scale, offset):
    plain, moved = (fit_histogram(Histogram.of(image)) for image in (drawn(), drawn() * scale + offset))
    assert (moved.threshold - offset) / scale == pytest.approx(plain.threshold, abs=0.05)


def test_the_trace_begins_with_the_papers_start_and_climbs():
    image = np.r_[0, 200, drawn().clip(0, 200).round()]
    trace = fit_histogram(Histogram.of(image), alpha=0.25).trace
    assert trace[0].unchanged.prior == 0.5
    assert trace[0].unchanged.mean == pytest.approx(image[image <= 75].mean())
    assert trace[0].changed.variance == pytest.approx(image[image >= 125].var())
    assert np.all(np.diff([step.log_likelihood for step in trace]) > -1e-12)


def test_a_fit_that_is_cut_short_says_so():
    fit = fit_histogram(Histogram.of(drawn()), max_iter=2)
    assert not fit.converged and len(fit.trace) == 3


def test_a_constant_image_has_no_threshold():
    fit = fit_histogram(Histogram.of(np.full(9, 7.0)))
    assert (fit.threshold, fit.unchanged.mean, fit.unchanged.prior, fit.changed.prior) == (None, 7, 1, 0)


@pytest.mark.parametrize("high", [[5.0] * 10, [4.0, 5, 6], [1e30]])
def test_a_class_of_one_value_is_still_split_from_the_other(high):
    assert 0 < fit_histogram(Histogram.of([0.0] * 100 + high)).threshold < min(high)


@pytest.mark.parametrize("changed", [Gaussian(0, 100, 1), Gaussian(0.5, 1e6, 1)])
def test_a_start_with_an_empty_class_gives_one_class(changed):
    fit = fit_histogram(Histogram.of(drawn()), start=(Gaussian(0.5, 40, 100), changed))
    assert fit.threshold is None and fit.unchanged.mean == pytest.approx(drawn().mean(), abs=0.01)


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(InputError, match="no valid pixel"):
        fit_histogram(Histogram.of([np.nan]))
    with pytest.raises(PipelineError, match="alpha"):
        fit_histogram(Histogram.of(drawn()), alpha=2)


@settings(max_examples=80)
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_any_image_gets_finite_classes_in_order(values):
    fit = fit_histogram(Histogram.of(values), max_iter=30)
    assert np.isfinite([[c.prior, c.mean, c.variance] for c in (fit.unchanged, fit.changed)]).all()
    assert fit.unchanged.mean <= fit.changed.mean
    assert fit.threshold is None or fit.unchanged.mean <= fit.threshold < np.inf


def test_known_thresholds():
    assert bayes_threshold(Gaussian(0.98, 25.3, 18.4**2), Gaussian(0.02, 110, 37**2)) == pytest.approx(82.7, abs=0.05)
    assert bayes_threshold(Gaussian(0.5, 0, 4), Gaussian(0.5, 10, 4)) == pytest.approx(5)
    assert bayes_threshold(Gaussian(0.99, 0, 9), Gaussian(0.01, 1, 1)) is None


@settings(max_examples=100)
@given(st.floats(0.01, 0.99), st.floats(0.1, 10), st.floats(0.2, 5))
def test_the_threshold_is_where_a_search_first_finds_change_likelier(prior, mean, deviation):
    grid = np.linspace(0, 50, 10_001)
    wins = np.log(prior) + norm.logpdf(grid, mean, deviation) > np.log(1 - prior) + norm.logpdf(grid)
    threshold = bayes_threshold(Gaussian(1 - prior, 0, 1), Gaussian(prior, mean, deviation**2))
    if wins.any():
        assert threshold == pytest.approx(grid[wins.argmax()], abs=0.006)
    else:
        assert threshold is None or threshold > 49.99
