import numpy as np
import pytest

from monitor.stats import kernel
from tests import naive

SAMPLES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy": lambda rng, shape: rng.standard_cauchy(size=shape),
    "coarse": lambda rng, shape: rng.integers(3, size=shape) * 1.0,
    "mostly tied": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.02),
    "offset": lambda rng, shape: 1e9 + rng.normal(size=shape),
}


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("columns", [1, 3])
def test_the_median_is_exact(kind, columns):
    rng = np.random.default_rng(0)
    for n in [*range(2, 30), 501, 700]:
        x = SAMPLES[kind](rng, (n, columns))
        expected = naive.median_gamma(x) if np.ptp(x, axis=0).any() else 1
        assert kernel.median_gamma(x) == pytest.approx(expected, rel=1e-14)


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
