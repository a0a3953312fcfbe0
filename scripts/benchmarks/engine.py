"""The engine: against River and plain NumPy, as it grows, and after ten million rows."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from river import anomaly, preprocessing

import monitor
from benchmarks.measure import Row, cpu, duration, faster, python, within
from monitor.river import AnomalyDetector
from monitor.stats import kernel
from tests.engine.test_twins import disagreement
from tests.plants import wander

LEARN = 10_000


def plant(rows: int, channels: int, seed: int = 0) -> np.ndarray:
    """Mixtures of six drivers, one channel in four through a curve."""
    rng = np.random.default_rng(seed)
    mixing = np.random.default_rng(channels).normal(size=(6, channels)) / 2.5
    x = np.column_stack([wander(rng, rows, 5) for _ in range(6)]) @ mixing
    x[:, ::4] = np.abs(x[:, ::4])
    x += 0.2 * rng.standard_normal(x.shape)
    return x


def fitted(channels: int, learn: int = LEARN, **settings: int) -> monitor.Monitor:
    m = monitor.Monitor(**settings).fit(plant(learn, channels))
    m.process(plant(m.window + m.stride, channels, 1))
    return m


def per_row(m: monitor.Monitor, rows: int = 10_000) -> float:
    x = plant(rows, len(m.channels), 2)
    return cpu(lambda: m.process(x)) / rows


def through_river(model: object, x: np.ndarray) -> Callable[[], None]:
    dicts = [dict(enumerate(row)) for row in x.tolist()]

    def feed() -> None:
        for row in dicts:
            model.score_one(row)
            model.learn_one(row)

    return feed


def against_river(channels: int) -> Iterator[Row]:
    """Half-space trees need values in [0, 1], so River's own scaler goes in front."""
    m, x, peer = fitted(channels), plant(3000, channels, 3), "half-space trees"
    paths = {
        peer: through_river(preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), x),
        "bare": through_river(anomaly.HalfSpaceTrees(seed=0), (x - x.min(0)) / np.ptp(x, axis=0)),
        "in batches": lambda: m.process(x),
    }
    goals = {"in batches": 2 if channels > 32 else 5}
    if channels <= 32:
        paths["one a call"] = lambda: deque(map(m.process, x), 0)
        paths["River estimator"] = through_river(AnomalyDetector(), x)
        goals |= {"one a call": 2, "River estimator": 2}
    # The machine's pace changes by the second, so the sides take turns.
    rounds = [[cpu(path, 1) / len(x) for path in paths.values()] for _ in range(7)]
    seconds = dict(zip(paths, np.min(rounds, axis=0), strict=True))
    for name, goal in goals.items():
        yield faster(
            f"A row of {channels} channels, {name}", seconds[name], peer, seconds[peer], goal
        )
    yield Row(f"The trees alone, on {channels} channels already scaled", duration(seconds["bare"]))


def against_numpy(channels: int, window: int, stride: int, goal: int) -> Row:
    """The peer takes only a(D, D′) and all pairs' HSIC, afresh, with D of 1,000 rows."""
    x, gamma = plant(1000 + window, channels), 0.5 / channels

    def basis(rows: np.ndarray) -> np.ndarray:
        values, vectors = kernel.top_eigenpairs(kernel.centre(kernel.gram(rows, rows, gamma)), 8)
        return vectors / np.sqrt(values)

    def afresh() -> None:
        np.linalg.norm(normal.T @ kernel.gram(x[:1000], x[1000:], gamma) @ basis(x[1000:]), 2)
        grams = [kernel.centre(np.exp(-(np.subtract.outer(c, c) ** 2))) for c in x[1000:].T]
        stacked = np.reshape(grams, (channels, -1))
        stacked @ stacked.T

    normal = basis(x[:1000])
    ours = per_row(fitted(channels, window=window, stride=stride), 200 * stride) * stride
    path = f"A stride of {stride}: {channels} channels, window {window}"
    return faster(path, ours, "plain NumPy", cpu(afresh, 10), goal)


def fitting() -> Iterator[Row]:
    x, floor = plant(LEARN, 32), per_row(fitted(32)) * 100_000
    fit = cpu(lambda: monitor.Monitor().fit(x))
    yield within("`Monitor.fit`, 10,000 × 32", fit, "processing 100,000 rows", floor, 1)
    used = python(
        "import monitor, numpy\n"
        "monitor.Monitor().fit(numpy.random.default_rng(0).standard_normal((1_000_000, 32)))"
    )
    measured = f"{duration(used.seconds)}, {used.megabytes:.0f} MB"
    yield Row("`Monitor.fit`, 1,000,000 × 32", measured, "", "1 GB", used.megabytes < 1000)


def wide() -> Row:
    used = python(
        "import sys; sys.path.insert(0, 'scripts')\n"
        "from benchmarks.engine import fitted\n"
        "fitted(1000, 5000)"
    )
    m, x = fitted(1000, 5000), plant(500, 1000, 2)
    rate = len(x) / cpu(lambda: [m.process(row) for row in x[:, None]], 1)
    measured = f"{rate:,.0f} rows/s; fit in {duration(used.seconds)} and {used.megabytes:.0f} MB"
    met = rate >= 100 and used.megabytes < 2000
    return Row("1,000 channels, one row a call", measured, "", "100 rows/s, 2 GB", met)


def growth() -> Iterator[Row]:
    def series(path: str, monitors: Iterator[monitor.Monitor]) -> Row:
        return Row(path, ", ".join(duration(per_row(m, 5000)) for m in monitors))

    yield series("A row of 4, 16, 64, 320 channels", (fitted(m, 5000) for m in (4, 16, 64, 320)))
    windows = (fitted(16, window=rows) for rows in (32, 128, 512, 1280))
    yield series("A row of 16 channels, window 32, 128, 512, 1,280", windows)
    references = (fitted(16, rows) for rows in (400, 3000, 30_000, 300_000))
    yield series("A row of 16 channels, reference of 400, 3,000, 30,000, 300,000", references)


def long_run() -> Iterator[Row]:
    m = fitted(8)
    first = per_row(m)
    for seed in range(100):
        m.process(plant(100_000, 8, 10 + seed))
    yield within("A row, after 10 million", per_row(m), "one at the start", first, 1.2)
    rest = plant(m.window + -m.rows % m.stride, 8, 5)
    subspace, hsic = disagreement(m, range(LEARN), rest)
    met = bool(subspace < 1e-4 and hsic < 2e-3)
    yield Row(
        "Error of a and HSIC after those", f"{subspace:.0e}, {hsic:.0e}", "", "1e-4, 2e-3", met
    )


def rows() -> Iterator[Row]:
    for shape in (8, 64, 8, 8), (32, 256, 16, 30), (128, 256, 32, 30), (20, 160, 10, 15):
        yield against_numpy(*shape)
    for channels in 8, 32, 128:
        yield from against_river(channels)
    yield from fitting()
    yield wide()
    yield from growth()
    yield from long_run()
