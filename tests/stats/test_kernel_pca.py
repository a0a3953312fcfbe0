import numpy as np
import pytest

from monitor import KernelPCA
from tests import naive


def test_known_answers(cars, top):
    model = KernelPCA(n_components=2, gamma=0.1).fit(cars)
    assert model.eigenvalues == pytest.approx([13.28511712, 9.38405008], rel=1e-6)
    assert top(model.score(cars), 1) == pytest.approx({"300E": 1.1051903}, rel=1e-6)


@pytest.mark.parametrize("rows", [30, 700])
def test_new_points_are_centred_on_the_reference(rows):
    reference, x = 1e9 + np.random.default_rng(0).normal(size=(2, rows, 4))
    model = KernelPCA(5).fit(reference)
    coordinates, scores = naive.kernel_pca(reference, x + 1, naive.median_gamma(reference), 5)
    np.testing.assert_allclose(model.score(x + 1), scores, rtol=1e-6)
    np.testing.assert_allclose(np.abs(model.transform(x + 1)), np.abs(coordinates), atol=1e-7)
    np.testing.assert_allclose(model.transform(reference).mean(0), 0, atol=1e-9)


def test_the_middle_of_a_ring_and_a_gross_outlier_score_high():
    angle = np.linspace(0, 2 * np.pi, 200)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    model = KernelPCA(10, gamma=3).fit(ring)
    assert model.score([[0, 0], [1e100, 0]]).min() > 10 * model.score(ring).max()


def test_a_refit_learns_the_bandwidth_again():
    x = np.random.default_rng(1).normal(size=(50, 2))
    model = KernelPCA().fit(x)
    assert model.fit(10 * x).fitted_gamma == pytest.approx(naive.median_gamma(10 * x))
