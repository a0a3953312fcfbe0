import numpy as np
import pytest

from monitor import InputError, ProbabilisticPCA
from monitor.stats import ppca
from tests import naive


def factors(rows, channels, missing=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, channels))
    x += 50 + 0.3 * rng.normal(size=x.shape)
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def covariance(weights, noise):
    return weights @ weights.T + noise * np.eye(len(weights))


@pytest.mark.parametrize("method", ["auto", "em"])
def test_known_answers(cars, top, method):
    model = ProbabilisticPCA(2, method).fit(cars)
    # This BIC counts 15 parameters for the mean, one for each channel.
    known = 0.22315648, -1214.232179, 2632.431334
    assert (model.noise_variance, model.log_likelihood, model.bic) == pytest.approx(known, rel=1e-6)
    assert top(model.score(cars), 1) == pytest.approx({"Corvette": 64.871962}, rel=1e-6)


def test_em_reaches_the_closed_form_from_a_random_start(cars):
    # It would not if σ² multiplied both terms of ⟨zzᵀ⟩.
    start = ppca._Fit(np.ones(15), np.random.default_rng(1).normal(size=(15, 2)), 1.0, 0.0)
    fit = ppca._em(cars.to_numpy(), start)
    assert (fit.noise, fit.log_likelihood) == pytest.approx((0.22315648, -1214.232179), rel=1e-6)


@pytest.mark.parametrize("shape", [(200, 8), (15, 40)])
def test_it_matches_its_twin(shape):
    reference, x = factors(*shape), factors(*shape, missing=0.3) + 1
    model = ProbabilisticPCA(2).fit(reference)
    mean, cov = reference.mean(0), naive.ppca_covariance(reference, 2)
    np.testing.assert_allclose(model.score(x), naive.mahalanobis(x, mean, cov))
    expected = (reference - mean) @ np.linalg.solve(cov, model.weights)
    np.testing.assert_allclose(model.transform(reference), expected)
    assert model.score(np.full(shape[1], np.nan)) == [0]


def test_em_finds_a_maximum_of_the_likelihood_of_what_is_present():
    x = factors(80, 8, missing=0.25)
    model = ProbabilisticPCA(3).fit(x)
    fitted = model.mean, model.weights, model.noise_variance

    def likelihood(mean, weights, noise):
        return naive.log_likelihood(x, mean, covariance(weights, noise))

    assert model.log_likelihood == pytest.approx(likelihood(*fitted))
    rng = np.random.default_rng(2)
    for index, value in enumerate(fitted):
        step = 1e-4 * rng.normal(size=np.shape(value))
        for moved in value + step, value - step:
            assert likelihood(*fitted[:index], moved, *fitted[index + 1 :]) < model.log_likelihood


@pytest.mark.parametrize("case", [(400, 10, 0), (400, 10, 0.2), (30, 60, 0)])
def test_bic_finds_the_number_of_factors(case):
    model = ProbabilisticPCA("bic").fit(factors(*case))
    assert model.weights.shape[1] == 3
    assert model.noise_variance == pytest.approx(0.09, rel=0.2)


@pytest.mark.parametrize("method", ["auto", "em"])
def test_an_exact_relation_gives_finite_scores(method):
    model = ProbabilisticPCA(2, method).fit(np.outer(np.arange(10), [1, 2, 0]))
    kept, broken = model.score([[4.5, 9, 0], [4.5, 8, 0]])
    assert kept == pytest.approx(0, abs=1e-6)
    assert 1e6 < broken < np.inf


def test_bad_input_is_named():
    with pytest.raises(InputError, match="needs at least 4 channels"):
        ProbabilisticPCA(3).fit(factors(20, 3))
    with pytest.raises(InputError, match="column 1 of the reference has no values"):
        ProbabilisticPCA(1).fit(factors(20, 3) * [1, np.nan, 1])
    with pytest.raises(InputError, match='unless "bic"'):
        ProbabilisticPCA("aic")
