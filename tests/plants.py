"""A simulated pump and heat exchanger, with the habits of real sensors laid over it."""

import numpy as np
from scipy.signal import lfilter

CHANNELS = ("speed", "flow", "pressure", "current", "inlet", "outlet", "vibration", "voltage")
DAY = 1440


def wander(rng, rows, memory):
    """Unit-variance noise that forgets in about `memory` rows."""
    keep = np.exp(-1 / memory)
    shocks = rng.normal(size=rows) * np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks, zi=[keep * rng.normal()])[0]


def pump(rows, seed=0, habit="plain", load=0):
    """Return healthy rows of `CHANNELS`. `habit` is one of `HABITS`; `load` adds to the demand."""
    rng, t = np.random.default_rng(seed), np.arange(rows)
    demand = wander(rng, rows, {"restless": 0.3, "slow": 150}.get(habit, 8))
    weather, noise = wander(rng, rows, 20), rng.normal(size=(8, rows))
    match habit:
        case "shifts":
            demand += 4 * (t % DAY < 960) * (t // DAY % 7 < 5) - 2
        case "nightly":
            demand += 8 * (np.abs(t % DAY - 700) < 10)
        case "bursts":
            demand += lfilter([1], [1, -0.7], (rng.random(rows) < 0.004) * rng.exponential(2, rows))
        case "spiky":
            noise = rng.laplace(size=noise.shape) * rng.lognormal(-0.5, 0.5, noise.shape)
        case "seasons":
            weather += np.cumsum(rng.normal(size=rows)) * 0.02
    demand += load
    speed = 1450 + 40 * demand
    flow, inlet = speed / 35, 18 + 1.5 * weather
    outlet = inlet + 500 / lfilter([0.3], [1, -0.7], flow, zi=[0.7 * flow[0]])[0]
    clean = [speed, flow, 4 * (speed / 1450) ** 2, 12 * (speed / 1450) ** 3, inlet, outlet]
    clean += [2 + 0.2 * np.abs(demand), 400 + 2 * wander(rng, rows, 3)]
    x = (clean + noise * np.array([[5], [0.2], [0.04], [0.2], [0.1], [0.1], [0.04], [0.5]])).T
    match habit:
        case "rounded":
            x = np.round(x / (step := np.array([10, 1, 0.1, 0.5, 0.5, 1, 0.1, 2]))) * step
        case "patchy":
            x[lfilter(np.ones(6), 1, rng.random(x.shape) < 0.004, axis=0) > 0] = np.nan
        case "counter":
            x[:, 7] = np.cumsum(x[:, 3]) % 30_000
        case "odd":
            x[:, 4], x[:, 5], x[:, 6] = x[:, 1], demand > 0.5, 3.5
            x[:, 7] = (rng.random(rows) < 0.01) * rng.exponential(size=rows)
    return np.ascontiguousarray(x)


HABITS = (
    *("plain", "restless", "slow", "shifts", "nightly", "bursts", "spiky", "seasons"),
    *("rounded", "patchy", "counter", "odd"),
)
