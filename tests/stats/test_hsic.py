import numpy as np
import pytest
from scipy.signal import lfilter

from monitor import InputError, hsic_test
from tests import naive


def published_cases():
    rng, n = np.random.RandomState(1), 1000
    x = rng.uniform(-2, 2, n)
    yield x, x**2 + rng.normal(size=n), 1.0122301991832691e-103
    x = rng.uniform(-2, 2, n)
    yield x, x**4 - 4 * x**2 + rng.normal(size=n), 2.967448700752687e-77
    x = np.concatenate([-np.logspace(-3, -1, 500), np.logspace(-3, -1, 500)])
    yield x, 1 / x + 10 * rng.normal(size=n), 0.0
    x = rng.uniform(-2, 2, n)
    yield x, np.sin(np.pi * x) + rng.normal(size=n), 1.2294125276332267e-18
    angle = np.linspace(0, 2 * np.pi, n)
    x = 5 * np.cos(angle) + rng.normal(size=n)
    yield x, 5 * np.sin(angle) + rng.normal(size=n), 5.260714610535346e-39
    x = rng.uniform(-2, 2, n)
    yield x, x + rng.normal(size=n), 2.2158619133318178e-198
    yield rng.normal(size=n), rng.normal(size=n), 0.6506885639824664


@pytest.mark.parametrize(("x", "y", "known"), list(published_cases()))
def test_published_pvalues(x, y, known):
    # A column of zeros changes no distance, but takes the path for several columns.
    for result in hsic_test(x, y), hsic_test(np.column_stack([x, 0 * x]), y):
        assert result.pvalue == pytest.approx(known, rel=1e-6, abs=0)
        assert result.reject is (known < 0.05)


SAMPLES = {
    "shortest": lambda rng: rng.normal(size=(2, 6)),
    "columns": lambda rng: (rng.normal(size=(500, 3)), rng.normal(size=(500, 2))),
    "many columns": lambda rng: (rng.standard_cauchy(size=(300, 10)), rng.normal(size=(300, 5))),
    "one and many": lambda rng: (rng.normal(size=400), rng.integers(3, size=(400, 4)) * 1.0),
    "heavy": lambda rng: rng.standard_cauchy(size=(2, 600)),
    "of full rank": lambda rng: np.exp(rng.normal(0, 30, size=(2, 300))),
    "binary": lambda rng: rng.integers(2, size=(2, 200)) * 1.0,
    "mostly tied": lambda rng: rng.normal(size=(2, 600)) * (rng.random((2, 600)) < 0.01),
    "one spike each": lambda rng: np.eye(400)[:2],
    "offset": lambda rng: 1e9 + rng.normal(size=(2, 300)),
}


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("few_rows", [0, 1000])
def test_it_matches_its_twin_with_alpha_at_five_percent(kind, few_rows, monkeypatch):
    monkeypatch.setattr("monitor.stats.hsic.FEW_ROWS", few_rows)
    monkeypatch.setattr("monitor.stats.hsic.HELD_ROWS", few_rows)
    x, y = SAMPLES[kind](np.random.default_rng(0))
    result = hsic_test(x, y)
    found = result.statistic, result.threshold, result.pvalue
    assert found == pytest.approx(naive.hsic_test(x, y, alpha=0.05), rel=1e-6, abs=0)
    assert result.normalised == pytest.approx(naive.normalised_hsic(x, y), rel=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e140])
def test_units_do_not_matter(unit):
    x, y = np.random.default_rng(1).normal(size=(2, 100))
    assert hsic_test(x * unit, y).pvalue == pytest.approx(hsic_test(x, y).pvalue)


@pytest.mark.parametrize("columns", [1, 2])
def test_the_shift_null_is_that_of_all_rotations(columns):
    x, y = np.random.default_rng(2).normal(size=(2, 40, columns))
    draws = np.array([naive.hsic_test(x, np.roll(y, k, axis=0))[0] for k in range(40)])
    result = hsic_test(x, y, null="shift")
    assert result.pvalue == np.mean(draws >= draws[0])
    assert result.threshold == pytest.approx(np.sort(draws[1:])[-2])


def test_permutations_agree_with_the_gamma_null():
    x, y = np.random.default_rng(3).normal(size=(2, 200))
    drawn = hsic_test(x, y, null="permutation")
    assert drawn.pvalue == pytest.approx(hsic_test(x, y).pvalue, abs=0.06)
    assert drawn.threshold == pytest.approx(hsic_test(x, y).threshold, rel=0.1)
    assert hsic_test(x, x**2 + y, null="permutation").pvalue == 1 / 1000
    assert not hsic_test(x, x, null="permutation", n_resamples=9).reject


def test_only_shifts_hold_on_autocorrelated_series():
    series = lfilter([1], [1, -0.9], np.random.default_rng(4).normal(size=(150, 2, 256)))
    assert np.mean([hsic_test(x, y).reject for x, y in series]) > 0.6
    shifted = [hsic_test(x, y, null="shift", n_resamples=39) for x, y in series]
    assert 0.01 < np.mean([result.reject for result in shifted]) < 0.1
    assert all(result.reject == (result.pvalue <= 0.05) for result in shifted)


@pytest.mark.parametrize("null", ["gamma", "permutation", "shift"])
def test_a_constant_is_independent(null):
    result = hsic_test(np.full(20, 0.1), np.arange(20), null=null)
    assert (result.statistic, result.pvalue, result.reject) == (0, 1, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": range(5)}, "x has 5 rows; at least 6"),
        ({"x": range(7)}, "x has 7 rows, but y has 6"),
        ({"y": [1, 2, np.inf, 4, 5, 6]}, "y has inf at row 2"),
        ({"alpha": 5}, "alpha must be"),
        ({"null": "shifts"}, "did you mean 'shift'"),
        ({"n_resamples": 0}, "n_resamples must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        hsic_test(**{"x": range(6), "y": range(6)} | change)
