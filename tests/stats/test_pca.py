import numpy as np
import pytest

from monitor import PCA
from tests import naive


def test_known_answers(cars, top):
    model = PCA(n_components=2).fit(cars)
    known = {"Corvette": 13.595830, "Civic": 11.829742, "Metro": 11.156367}
    known |= {"300E": 10.586025, "Eurovan": 9.971148, "Stealth": 8.727322}
    assert top(model.score(cars), 6) == pytest.approx(known, rel=1e-6)
    assert top(model.t2(cars), 2) == pytest.approx({"RX-7": 54.199225, "300E": 53.842580}, rel=1e-6)


@pytest.mark.parametrize("shape", [(200, 6), (12, 40), (9, 9)])
def test_it_matches_its_twin_on_tall_and_wide_data(shape):
    reference, x = 1e6 + np.random.default_rng(0).normal(size=(2, *shape))
    model = PCA(3).fit(reference)
    np.testing.assert_allclose(model.score(x), naive.pca_score(reference, x, 3), rtol=1e-6)
    largest = np.linalg.eigvalsh(naive.covariance(reference))[::-1][:3]
    np.testing.assert_allclose(model.transform(reference).var(0), largest)


def test_t2_ignores_units_and_channels_that_add_nothing():
    rng = np.random.default_rng(1)
    reference, x = rng.normal(size=(2, 100, 3)) @ rng.normal(size=(3, 3))
    expected = naive.mahalanobis(x, reference.mean(0), naive.covariance(reference))

    def recorded(rows):
        return np.column_stack([rows * [1e-9, 1, 1e9], rows[:, 1], np.full(100, 0.1)])

    np.testing.assert_allclose(PCA().fit(recorded(reference)).t2(recorded(x)), expected)


def test_components_beyond_the_rank_are_dropped():
    model = PCA(3).fit(np.outer(np.arange(10), [1, 1, 0]))
    assert model.score([[3, 3, 2], [1, -1, 0]]) == pytest.approx([4, 2])
