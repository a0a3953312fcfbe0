"""Each fast routine against a slow, obvious one."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import monitor
from monitor.engine import charts, normal, regress, sliding_hsic
from monitor.engine.condition import Conditioner, quantiles
from monitor.engine.detectors.subspace import LANDMARKS, innovations
from monitor.engine.intake import FILLED
from monitor.engine.lanczos import top_eigenpairs
from monitor.engine.normal import fit_table
from monitor.engine.products import padded, product
from monitor.engine.sliding_subspace import largest_eigenvalue
from monitor.engine.tolerance import RATE, Tolerance, forgive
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


@pytest.mark.parametrize(("channels", "window"), [(3, 32), (13, 70), (70, 128)])
def test_windows_of_two_strides_agree_with_their_definitions_across_a_break(channels, window):
    rng = np.random.default_rng(channels)
    x = np.tanh(wander(rng, 2000, 5)[:, None] * rng.normal(size=channels))
    x += 0.3 * rng.normal(size=x.shape)
    m = monitor.Monitor(window=window, stride=window // 2).fit(x[:1000])
    for run in np.split(x[1000:], 2):
        m.process(run[:1], breaks=[True])
        for part in np.split(run[1:], window - 1 + window // 2 * np.arange(4))[:-1]:
            subspace, hsic = disagreement(m, x[:1000], part)
            assert subspace < 1e-4
            assert hsic < 2e-3


@pytest.mark.parametrize("kinds", [("f8", "f8"), ("f8", "f4"), ("f4", "f4")])
def test_products_agree_with_numpy_on_random_shapes(kinds):
    rng = np.random.default_rng(0)
    for rows, inner, columns in [
        (1, 1, 1),
        (4, 3, 256),
        (199, 5, 3),
        *rng.integers(1, 70, (40, 3)).tolist(),
    ]:
        a = rng.normal(size=(rows, inner + 2)).astype(kinds[0])
        b = rng.normal(size=(inner, columns)).astype(kinds[1])
        fast, error = product(a, padded(b), columns), 300 * np.finfo(a.dtype).eps
        np.testing.assert_allclose(fast[:, :columns], a[:, :inner] @ b, atol=error)
        assert not fast[:, columns:].any()


@pytest.mark.parametrize("gap", [0, 1e-7, 1e-6, 1e-4, 0.05])
@pytest.mark.parametrize(("size", "top"), [(1, 0.3), (8, 1.0), (8, 1e-9), (8, 0.0), (17, 0.9)])
def test_squaring_finds_the_largest_eigenvalue_however_near_the_next(gap, size, top):
    axes = np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]
    matrix = axes * top * (1 - gap * np.arange(size)) @ axes.T
    assert largest_eigenvalue(padded(matrix)) == pytest.approx(top, rel=2e-6, abs=0)


def test_squaring_does_not_stop_because_the_squares_happen_to_sum_to_one():
    assert largest_eigenvalue(padded(np.diag([0.8, 0.6]))) == pytest.approx(0.8, rel=2e-6)


def test_a_tolerance_takes_off_a_running_offset_and_shortens_the_residuals():
    rng, columns, amounts = np.random.default_rng(0), [0, 2], np.array([0.5, 1.0])
    z, residuals, slopes = (
        rng.normal(size=(50, 3)),
        rng.normal(size=(3, 50, 3)),
        rng.random((2, 2, 3)),
    )
    residuals[:, 7, 2] = np.nan
    departures = np.nan_to_num(residuals[1][:, columns]).clip(-amounts, amounts)
    levelled, bands = z.copy(), np.array([0 * z, *(np.abs(departures) @ slopes)])
    levelled[:, columns] -= lfilter([RATE], [1, RATE - 1], departures, axis=0)
    bands[:, :, columns] += amounts
    shortened = residuals - residuals.clip(-bands, bands)
    forgive(Tolerance(columns, amounts, slopes, np.zeros(2)), z, residuals)
    np.testing.assert_allclose(z, levelled, atol=1e-12)
    np.testing.assert_allclose(residuals, shortened, atol=1e-12)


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


@pytest.mark.parametrize("shape", [(1,), (2, 3), (201,), (777, 2)])
def test_quantiles_are_numpys(shape):
    x, shares = np.random.default_rng(0).normal(size=shape).round(1), (0, 0.005, 0.4, 0.995, 1)
    np.testing.assert_allclose(quantiles(x, shares), np.quantile(x, shares, axis=0), atol=1e-12)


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


@pytest.mark.parametrize("m", [4, 37])
def test_charts_are_standardised_running_means(m):
    x = np.random.default_rng(0).normal(size=(3000, m))
    chart, _ = charts.Charts.fit(x[:2500], (1, 8), (8,))
    out, scores = np.empty((500, m + 1)), normal_scores(x[2500:], chart.table, np.zeros(m))
    charts.chart(chart, x[2500:], 100.0, out)
    means = np.zeros((3, m))
    for row, evidence in zip(scores, out, strict=True):
        means += np.array([[1], [2 / 9], [2 / 9]]) * ([row, row, abs(row) - 0.7979] - means)
        centre, rise, fall = np.dstack([chart.scales[:, :, :m], chart.joint]).transpose(1, 0, 2)
        offset = means - centre[:, :m]
        deviates = np.where(offset > 0, offset * rise[:, :m], -offset * fall[:, :m])
        joint = ((deviates**2).mean(axis=1) ** 0.25 - centre[:, m]) * rise[:, m]
        np.testing.assert_allclose(evidence, [*deviates.max(0), max(deviates.max(), joint.max())])
