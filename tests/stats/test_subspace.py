import numpy as np
import pytest

from monitor import InputError, subspace_score
from tests import naive


@pytest.mark.parametrize(("m", "known"), [(1, 0.6170642332), (2, 0.1124178369), (3, 0.1038092601)])
def test_known_answers(cars, m, known):
    score = subspace_score(cars[:40], cars[40:], gamma=0.1, n_components=m)
    assert score == pytest.approx(known, rel=1e-6)


def test_the_score_uses_a_singular_value_and_not_an_eigenvalue(cars):
    omega = naive.omega(cars.to_numpy()[:40], cars.to_numpy()[40:], 0.1, 2)
    score = subspace_score(cars[:40], cars[40:], gamma=0.1, n_components=2)
    for signs in ([1, 1], [1, -1]):
        assert abs(1 - np.abs(np.linalg.eigvals(omega * signs)).max() ** 2 - score) > 1e-3


@pytest.mark.parametrize("seed", range(8))
def test_it_matches_its_twin_at_any_offset(seed):
    rng = np.random.default_rng(seed)
    n, width, channels, m = rng.integers([10, 3, 1, 1], [400, 300, 9, 7])
    x, y = 1e9 + rng.normal(size=(n, channels)), 1e9 + rng.normal(0.5, 2, (width, channels))
    expected = naive.subspace_score(x, y, naive.median_gamma(x), m)
    assert subspace_score(x, y, n_components=m) == pytest.approx(expected, abs=1e-8)


def test_samples_of_rank_zero():
    varied, still = np.random.default_rng(0).normal(size=(20, 2)), np.full((9, 2), 0.1)
    assert subspace_score(varied, varied) == pytest.approx(0, abs=1e-12)
    assert subspace_score(varied, still) == subspace_score(still, varied) == 1
    assert subspace_score(still, still) == 0
    assert subspace_score(still, still + 100) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": [[1, 2], [3, np.nan]]}, "window has nan at row 1, column 1"),
        ({"window": [[1, 2], [1e200, 1]]}, "at row 1, column 0"),
        ({"window": [[1, 2]]}, "window has 1 rows"),
        ({"window": [1, 2, 3]}, "2 channels, but window has 1"),
        ({"window": [["a", "b"]]}, "table of numbers"),
        ({"window": np.eye(2) * 1j}, "complex"),
        ({"window": np.ma.masked_equal(np.eye(2), 0)}, "nan at row 0, column 1"),
        ({"window": np.zeros((2, 2, 2))}, "shape"),
        ({"window": np.zeros((20_001, 2))}, "at most 20,000 rows"),
        ({"gamma": 0}, "gamma must be"),
        ({"gamma": np.nan}, "gamma must be"),
        ({"n_components": 1.5}, "n_components must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        subspace_score(**{"reference": np.eye(2), "window": np.eye(2)} | change)
