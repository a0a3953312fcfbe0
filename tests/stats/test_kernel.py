import numpy as np
import pytest

from monitor.stats import distances, kernel, triangle
from tests import naive

SAMPLES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy": lambda rng, shape: rng.standard_cauchy(size=shape),
    "coarse": lambda rng, shape: rng.integers(3, size=shape) * 1.0,
    "mostly tied": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.02),
    "offset": lambda rng, shape: 1e9 + rng.normal(size=shape),
}


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("columns", [1, 3, 9])
def test_the_median_is_exact(kind, columns):
    rng = np.random.default_rng(0)
    for n in [*range(2, 30), 501, 700]:
        x = SAMPLES[kind](rng, (n, columns))
        expected = naive.median_gamma(x) if np.ptp(x, axis=0).any() else 1
        assert kernel.median_gamma(x) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_misleading_sample_does_not_change_the_median(factor, monkeypatch):
    x = np.random.default_rng(0).normal(size=(300, 2))
    sample = distances.sample_distances
    monkeypatch.setattr(distances, "sample_distances", lambda *args: factor * sample(*args))
    assert kernel.median_gamma(x) == pytest.approx(naive.median_gamma(x), rel=1e-14)


def test_the_vectorised_kernel_matches_exp():
    squares = np.concatenate([[0, 1e-300, 1e300], np.geomspace(1e-18, 1e4, 100_000)])
    values = squares.copy()
    triangle.to_kernel(values, 0.7)
    np.testing.assert_allclose(values, np.exp(-0.7 * squares), rtol=0, atol=1e-15)
    assert values[0] == 1


@pytest.mark.parametrize("kind", SAMPLES)
def test_gram_matches_its_twin(kind):
    x, y = SAMPLES[kind](np.random.default_rng(1), (2, 50, 4))
    np.testing.assert_allclose(kernel.gram(x, y, 0.3), naive.gram(x, y, 0.3), atol=1e-12)
    y[7] = 1e12
    np.testing.assert_allclose(kernel.gram(y, y, 0.3), naive.gram(y, y, 0.3), atol=1e-12)


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize("gamma", [1e-4, 0.2, 30, 1e6])
def test_eigenpairs_are_the_largest_in_falling_order(n, gamma):
    matrix = naive.centred_gram(np.random.default_rng(2).normal(size=(n, 5)), gamma)
    values, vectors = kernel.top_eigenpairs(matrix, 6)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:6], rtol=1e-8)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)


@pytest.mark.parametrize("n", [30, 600])
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_zero_eigenvalues_are_dropped(n, levels):
    x = (np.arange(n) % levels)[:, None] + 0.1
    values, vectors = kernel.top_eigenpairs(kernel.centre(kernel.gram(x, x, 0.5)), 8)
    assert (values.shape, vectors.shape) == ((levels - 1,), (n, levels - 1))
