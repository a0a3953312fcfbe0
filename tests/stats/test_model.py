import pickle

import numpy as np
import polars as pl
import pytest

from monitor import PCA, InputError, KernelPCA, ProbabilisticPCA

pytestmark = pytest.mark.parametrize("kind", [PCA, ProbabilisticPCA, KernelPCA])


def test_frames_are_matched_by_name(kind, cars):
    model = kind().fit(cars)
    shuffled = cars[cars.columns[::-1]].assign(note="text")
    for frame in shuffled, pl.DataFrame(shuffled.to_dict("list")):
        np.testing.assert_allclose(model.score(frame), model.score(cars.to_numpy()))
    with pytest.raises(InputError, match="lacks the reference's column 'RPM'"):
        model.score(cars.drop(columns="RPM"))


def test_a_model_stands_alone_and_takes_any_number_of_rows(kind, cars):
    x = cars.to_numpy(copy=True)
    model = kind().fit(x)
    scores = model.score(x)
    x[:] = 0
    model = pickle.loads(pickle.dumps(model))
    assert model.score(cars.to_numpy()[3]) == pytest.approx(scores[3:4])
    assert model.transform(x[:0]).shape == (0, 2)


def test_bad_input_is_named(kind, cars):
    for call, message in [
        (lambda: kind(0), "n_components"),
        (lambda: kind().score(cars), "fit first"),
        (lambda: kind().fit(np.ones((9, 4))), "no channel of the reference varies"),
        (lambda: kind().fit(cars * np.inf), "inf at row 0"),
        (lambda: kind().fit(cars).score(np.eye(3)), "15 channels, but x has 3"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
