"""Each fast routine against a slow, obvious one."""

import numpy as np
import pytest
from scipy.stats import norm

import monitor
from monitor.engine import charts, normal, regress, sliding_hsic
from monitor.engine.condition import Conditioner
from monitor.engine.detectors.subspace import LANDMARKS, innovations
from monitor.engine.intake import FILLED
from monitor.engine.lanczos import top_eigenpairs
from monitor.engine.normal import fit_table
from monitor.engine.products import padded
from tests import naive
from tests.plants import HABITS, pump, wander


def normal_scores(residuals, table, beyond):
    normal.normal_scores(residuals, table, beyond, out := np.empty(residuals.shape))
    return out


def disagreement(m, reference, rows):
    """Process rows; return how far the last a(D, D′) and HSIC are from their definitions."""
    model = m._model
    result = m.process(rows)
    assert result.windows.row[-1] == m.rows - 1
    z, whitened = model.intake.recent[0, : model.intake.clock[FILLED]], model.subspace.model
    sliding, group = whitened.sliding, model.hsic.groups.members[0]
    landmarks = sliding.landmarks[:-2, : len(sliding.basis)].T / np.sqrt(2 * sliding.gamma)
    assert len(landmarks) == min(LANDMARKS, len(reference) - 1)
    window = innovations(whitened, z)[-m.window :]
    exact = naive.subspace_score(landmarks, window, sliding.gamma, sliding.components)
    cells = [sliding_hsic.cell(column.copy()) for column in z[-m.window :].T]
    ranks = np.take_along_axis(group.ranks, np.array(cells), 1).T / (sliding_hsic.LEVELS - 1)
    width = sliding_hsic.GAMMA
    errors = [
        abs(fast - naive.normalised_hsic(ranks[:, [a]], ranks[:, [b]], width, width))
        for (a, b), fast in zip(model.hsic.pairs[:40], m.status().hsic, strict=False)
        if not np.isnan(fast)
    ]
    return abs(result.windows.subspace[-1] - exact), max(errors, default=0)


@pytest.mark.parametrize("seed", range(16))
def test_windows_agree_with_their_definitions_on_random_shapes(seed):
    rng = np.random.default_rng(seed)
    channels, window = int(rng.integers(2, 24)), int(rng.integers(16, 200))
    stride, components = int(rng.integers(1, window * 1.3)), int(rng.integers(1, 13))
    total = 1000 + window + 90 * stride
    drivers = np.column_stack([wander(rng, total, memory) for memory in (0.5, 5, 60)])
    x = np.tanh(drivers @ rng.normal(size=(3, channels))) + 0.2 * rng.normal(size=(total, channels))
    x[1000 + window + 45 * stride :, 0] += 1.5 * (seed % 3)
    x += 1e9 * (seed % 2)
    m = monitor.Monitor(window=window, stride=stride, n_components=components).fit(x[:1000])
    for part in np.split(x[1000:], window + stride * np.arange(0, 90, 15)):
        subspace, hsic = disagreement(m, x[:1000], part)
        assert subspace < 1e-4
        assert hsic < 2e-3


@pytest.mark.parametrize("habit", HABITS)
def test_windows_agree_with_their_definitions_on_awkward_sensors(habit):
    x = pump(3000 + 128 * 6, 5, habit)
    m = monitor.Monitor().fit(x[:3000])
    for part in np.split(x[3000:], 6):
        subspace, hsic = disagreement(m, x[:3000], part)
        assert subspace < 1e-4
        assert hsic < 2e-3


@pytest.mark.parametrize("distinct", [1, 2, 5, 60])
def test_lanczos_finds_the_top_of_the_spectrum_and_drops_the_null(distinct):
    rng = np.random.default_rng(distinct)
    x = rng.normal(size=(distinct, 3))[np.arange(60) % distinct]
    gram, centring = naive.gram(x, x, 0.2), np.eye(60) - 1 / 60
    exact = np.linalg.eigvalsh(centring @ gram @ centring)[::-1][: min(8, distinct - 1)]
    start = padded(rng.normal(size=(1, 60)).astype(np.float32))
    values, vectors, _ = top_eigenpairs(padded(gram.astype(np.float32)), start, 8, 0)
    vectors = vectors[:, :60]
    np.testing.assert_allclose(values, exact, rtol=1e-4)
    np.testing.assert_allclose(vectors @ gram @ vectors.T, np.diag(exact), atol=1e-4)


def test_one_inverse_gives_each_channel_its_own_ridge_regression():
    m, rng = 3, np.random.default_rng(0)
    features = np.c_[rng.normal(size=(200, (regress.NOW + regress.LAGS) * m)) + 1, np.ones(200)]
    weights = regress._solve(features.T @ features, m, (0.01, 0.01))
    for half, blocks in enumerate((regress.NOW, regress.NOW + regress.LAGS)):
        for j in range(m):
            used = [f for f in range(blocks * m) if f % m != j or f >= regress.NOW * m] + [-1]
            ridge = np.diag([0.01 * 200] * (len(used) - 1) + [0])
            inputs = features[:, used]
            exact = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ features[:, j])
            np.testing.assert_allclose(weights[used, half * m + j], exact, atol=1e-6)
            assert np.count_nonzero(weights[:, half * m + j]) == len(used)


def test_holes_are_filled_with_their_conditional_mean():
    x = pump(3000, habit="restless")
    conditioner = Conditioner.fit(x)
    known = np.ones((2, 8), bool)
    known[1, [1, 4]] = False
    before, row = conditioner.apart(x[:2], known.copy(), np.array([1, 2]), past=1)[-2:]
    prior, seen, precision = conditioner.carry @ before, known[1], conditioner.precision
    shift = precision[np.ix_(~seen, seen)] @ (row - prior)[seen]
    exact = prior[~seen] - np.linalg.solve(precision[np.ix_(~seen, ~seen)], shift)
    np.testing.assert_allclose(row[~seen], exact, atol=2e-3)


def test_normal_scores_follow_the_quantiles_and_keep_rising():
    x = np.random.default_rng(0).logistic(size=(50_000, 1))
    probes = np.linspace(-60, 60, 481)[:, None]
    scores = np.array(
        [normal_scores(p[None], fit_table(x), np.zeros(1))[0, 0] for p in probes[::8]]
    )
    assert (np.diff(scores) > 0).all()
    exact = norm.ppf(1 / (1 + np.exp(-probes[::8, 0])))
    inside = np.abs(exact) < 3.3
    np.testing.assert_allclose(scores[inside], exact[inside], atol=0.12)


def test_charts_are_standardised_running_means():
    x = np.random.default_rng(0).normal(size=(3000, 4))
    chart, _ = charts.Charts.fit(x[:2500], (1, 8), (8,))
    out, scores = np.empty((500, 5)), normal_scores(x[2500:], chart.table, np.zeros(4))
    charts.chart(chart, x[2500:], 100.0, out)
    means = np.zeros((3, 4))
    for row, evidence in zip(scores, out, strict=True):
        means += np.array([[1], [2 / 9], [2 / 9]]) * ([row, row, abs(row) - 0.7979] - means)
        centre, rise, fall = np.dstack([chart.scales[:, :, :4], chart.joint]).transpose(1, 0, 2)
        offset = means - centre[:, :4]
        deviates = np.where(offset > 0, offset * rise[:, :4], -offset * fall[:, :4])
        joint = ((deviates**2).mean(axis=1) ** 0.25 - centre[:, 4]) * rise[:, 4]
        np.testing.assert_allclose(evidence, [*deviates.max(0), max(deviates.max(), joint.max())])
