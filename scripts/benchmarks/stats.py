"""`hsic_test` and `KernelPCA` against other libraries."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from causallearn.search.FCMBased.lingam.hsic import hsic_test_gamma
from hyppo.independence import Hsic
from sklearn import decomposition

from benchmarks.measure import Row, cpu, duration, faster, python
from monitor import KernelPCA, hsic_test
from tests.plants import pump

COMPONENTS, GAMMA = 5, 0.1
LARGE = """
import numpy, monitor
monitor.hsic_test(*numpy.random.default_rng(0).normal(size=(2, 100_000)))
"""


def rows() -> Iterator[Row]:
    for columns, n in product((1, 3, 10), (256, 1000, 5000)):
        yield _hsic(n, columns)
    used = python(LARGE)
    measured = f"{used.megabytes:.0f} MB, {duration(used.seconds)} with imports"
    yield Row("`hsic_test`, n = 100,000", measured, "", "under 1 GB", used.megabytes < 1000)
    for n in (2000, 5000):
        yield _kernel_pca(n)


def _hsic(n: int, columns: int) -> Row:
    x, noise = np.random.default_rng(0).normal(size=(2, n, columns))
    y, repeats = x**2 + noise, 1 + 5000 // n
    peers = {"causal-learn": hsic_test_gamma, "hyppo": Hsic().test}
    theirs, peer = min((cpu(partial(test, x, y), repeats), name) for name, test in peers.items())
    ours = cpu(partial(hsic_test, x, y), repeats)
    shape = f", {columns} columns a side" if columns > 1 else ""
    return faster(f"`hsic_test`, n = {n:,}{shape}", ours, peer, theirs, 5)


def _kernel_pca(n: int) -> Row:
    x = pump(2 * n)
    reference, later = np.split((x - x.mean(0)) / x.std(0), 2)
    model = KernelPCA(COMPONENTS, GAMMA)
    ours = cpu(lambda: model.fit(reference).transform(later))
    times = []
    # Its dense solver is many times slower than these.
    for solver in ("arpack", "randomized"):
        peer = decomposition.KernelPCA(COMPONENTS, kernel="rbf", gamma=GAMMA, eigen_solver=solver)
        times.append((cpu(lambda peer=peer: peer.fit(reference).transform(later)), solver))
        if solver == "arpack":
            both = (np.abs(each.transform(later)) for each in (model, peer))
            np.testing.assert_allclose(*both, atol=1e-8)
    theirs, solver = min(times)
    path = f"`KernelPCA`, fit and transform, {n:,} rows"
    return faster(path, ours, f"scikit-learn with {solver}", theirs, 2)
