import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

from monitor import InputError, pairs
from tests import naive


def ar(rng, shape, phi):
    return lfilter([1], [1, -phi], rng.normal(size=shape), axis=0)


def ramps(rng, shape):
    return np.linspace(0, 1, shape[0])[:, None] * rng.uniform(-100, 100, shape[1])


def gaps(rng, x):
    x[np.sin(np.arange(len(x)) / 40) > 0.8] = np.nan
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


INDEPENDENT = {
    "white": lambda rng, shape: ar(rng, shape, 0),
    "AR(1) 0.9": lambda rng, shape: ar(rng, shape, 0.9),
    "AR(1) 0.99": lambda rng, shape: ar(rng, shape, 0.99),
    "random walks": lambda rng, shape: ar(rng, shape, 1),
    "smooth walks": lambda rng, shape: ar(rng, shape, 0.95).cumsum(0),
    "trends": lambda rng, shape: ramps(rng, shape) + ar(rng, shape, 0),
    "counters": lambda rng, shape: rng.poisson(1, shape).cumsum(0),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "rare spikes": lambda rng, shape: rng.random(shape) < 0.03,
    "slow switches": lambda rng, shape: (rng.random(shape) < 0.03).cumsum(0) % 2,
    "walks with gaps": lambda rng, shape: gaps(rng, ar(rng, shape, 1)),
}


def false_discoveries(kind, shape, tables):
    """The share of tables of independent channels in which any pair is called coupled."""
    rng = np.random.default_rng(0)
    return np.mean([pairs(INDEPENDENT[kind](rng, shape))[0].coupled for _ in range(tables)])


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_channels_are_not_coupled(kind):
    assert false_discoveries(kind, (600, 6), tables=40) <= 0.1


def make_plant(rng):
    a, b, c, lone = (ar(rng, (3000, 4), 0.95) * 0.31).T
    noise = 0.2 * rng.normal(size=(3, 3000))
    return {
        "a": a,
        "curve": a**2 + noise[0],
        "b": b,
        "line": -b + noise[1],
        "c": c,
        "delayed": np.roll(c, 5) + noise[2],
        "lone": lone,
    }


@pytest.fixture
def plant():
    return make_plant(np.random.default_rng(1))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_couplings_come_first_and_curves_stand_out(missing):
    rng, false = np.random.default_rng(2), 0
    for _ in range(20):
        plant = make_plant(rng)
        values = np.column_stack(list(plant.values()))
        values[rng.random(values.shape) < missing] = np.nan
        found = pairs(values, channels=list(plant))
        assert {pair.channels: (pair.coupled, pair.nonlinear) for pair in found[:3]} == {
            ("a", "curve"): (True, True),
            ("b", "line"): (True, False),
            ("c", "delayed"): (True, False),
        }
        false += found[3].coupled
    assert false <= 2


def test_each_pair_is_measured_on_the_rows_that_it_shares(plant):
    frame = pd.DataFrame(plant)[:400] + 1e9
    frame.loc[frame["b"] > 1e9, "line"] = np.nan
    frame.loc[:100, "a"] = np.nan
    for pair in pairs(frame):
        x, y = frame[list(pair.channels)].dropna().to_numpy().T
        gammas = (naive.median_gamma(frame[name].dropna().to_numpy()) for name in pair.channels)
        assert pair.rows == len(x)
        assert pair.correlation == pytest.approx(np.corrcoef(x, y)[0, 1])
        assert pair.hsic == pytest.approx(naive.normalised_hsic(x, y, *gammas), abs=2e-3)


def test_frames_give_what_arrays_give(plant):
    plant["on"] = plant["lone"] > 0
    values = np.column_stack(list(plant.values()))
    values[5, -1] = np.inf
    plant["on"] = [None if row == 5 else bool(on) for row, on in enumerate(plant["on"])]
    expected = [(p.channels, pytest.approx(p.hsic), p.rows) for p in pairs(values, list(plant))]
    plant |= {"note": ["text"] * 3000, "still": [0.1] * 3000, "empty": [np.nan] * 3000}
    for frame in pl.DataFrame(plant), pd.DataFrame(plant).convert_dtypes():
        assert [(p.channels, p.hsic, p.rows) for p in pairs(frame)] == expected
        assert [p.channels for p in pairs(frame, ["line", "b"])] == [("line", "b")]


def test_a_long_table_is_sampled_but_correlated_in_full():
    x, y, z = ar(np.random.default_rng(3), (200_000, 3), 0.9).T
    found = pairs(np.column_stack([x, np.abs(x) + y, z]))
    assert [(p.channels, p.nonlinear) for p in found if p.coupled] == [(("c0", "c1"), True)]
    assert found[0].correlation == pytest.approx(np.corrcoef(x, np.abs(x) + y)[0, 1])


def test_a_coupling_is_found_among_many_channels():
    x = ar(np.random.default_rng(4), (500, 70), 0.5)
    x[:, 68] += 2 * x[:, 66]
    assert [p.channels for p in pairs(x) if p.coupled] == [("c66", "c68")]


@pytest.mark.parametrize(
    ("data", "channels", "message"),
    [
        (np.eye(29), None, "at least 30 rows"),
        (np.arange(40), None, "from 2 to 1,000 numeric channels, not 1"),
        (np.ones((40, 2)), None, "no two channels both vary"),
        (np.eye(40, 2), ["a"], "1 channel names for 2 columns"),
        (np.eye(40, 2), ["a", "a"], "'a' is named twice"),
        (pd.DataFrame(np.eye(40, 2), columns=["a", "a"]), None, "'a'"),
        (pl.DataFrame({"flow": [1], "amps": [1]}), ["flw", "amps"], "did you mean 'flow'"),
    ],
)
def test_bad_input_is_named(data, channels, message):
    with pytest.raises(InputError, match=message):
        pairs(data, channels)
