import copy
import pickle
import random
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from river import anomaly, checks, compose, preprocessing
from scipy.signal import lfilter

from monitor import InputError, Monitor
from monitor.river import AnomalyDetector, DriftDetector

NAMES = ["a", "b", "c", "d", "e", "f"]
FAULT = slice(1500, 1900)


def plant(fault=None, phi=0.8, rows=3000):
    rng = np.random.default_rng(0)
    drivers = lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=(rows, 4)), axis=0)
    x = drivers[:, [0, 0, 1, 1, 2, 3]] + 0.1 * rng.normal(size=(rows, 6))
    if fault == "offset":
        x[FAULT, 1] += 3
    if fault == "coupled":  # Each row is ordinary; only a window shows it.
        x[FAULT, 5] = x[FAULT, 4] + 0.1 * rng.normal(size=400)
    return [dict(zip(NAMES, row, strict=True)) for row in x.tolist()]


def scores_of(model, rows):
    scores = []
    for row in rows:
        scores.append(model.score_one(row))
        model.learn_one(row)
    return np.array(scores)


def river_checks():
    rows = plant(rows=300)
    labelled = [(row | {"b": 9.0}, 1) if i > 280 else (row, 0) for i, row in enumerate(rows)]
    for model in AnomalyDetector(200, false_alarm_every=5_000), DriftDetector(200):
        with pytest.MonkeyPatch.context() as patch:  # River would download a data set.
            patch.setattr(checks, "_yield_datasets", lambda *_, **__: [labelled])
            found = list(checks.yield_checks(model))
        for check in found:
            # River itself gives a drift detector none of the checks that take rows.
            if isinstance(model, AnomalyDetector) or not hasattr(check, "keywords"):
                yield pytest.param(model, check, id=f"{type(model).__name__}-{check.__name__}")


@pytest.mark.parametrize(("model", "check"), list(river_checks()))
def test_rivers_own_checks(model, check):
    random.seed(0)
    check(model.clone())


@pytest.mark.parametrize("fault", ["offset", "coupled"])
def test_scores_are_zero_until_ready_and_then_the_engines(fault):
    rows, model = plant(fault), AnomalyDetector()
    assert not scores_of(model, rows[:999]).any()
    assert not model.ready
    model.learn_one(rows[999])
    assert model.ready
    scores = scores_of(model, rows[1000:])
    values = np.array([list(row.values()) for row in rows])
    engine = np.nan_to_num(Monitor().fit(values[:1000]).process(values[1000:]).score)
    assert (scores <= engine + 1e-6).all()
    assert np.isclose(scores, engine, atol=1e-6).mean() > 0.9
    assert (engine > 1).any()
    assert np.argmax(scores > 1) - np.argmax(engine > 1) <= (0 if fault == "offset" else 30)


def test_scoring_changes_nothing_and_memory_levels_off():
    rows, model = plant(), AnomalyDetector(400)
    scores_of(model, rows[:1000])
    before = pickle.dumps(model)
    for row in rows[1000:1100]:
        model.score_one(row | {"a": 50})
    assert pickle.dumps(model) == before
    scores_of(model, rows[1000:])
    assert len(pickle.dumps(model)) < len(before) + 2_000


@pytest.mark.parametrize(("phi", "threshold"), [(0.8, 0.9), (0.99, 1)])
def test_a_threshold_filter_fires_and_resolves(phi, threshold):
    guard = anomaly.ThresholdFilter(AnomalyDetector(), threshold)
    flagged = scores_of(guard, plant("offset", phi)) >= threshold
    assert flagged[: FAULT.start].mean() < 0.01
    assert flagged[FAULT].mean() > 0.95
    assert flagged[FAULT.stop + 300 :].mean() < 0.01


@pytest.mark.parametrize(("fault", "detector"), [("coupled", "hsic"), ("offset", "subspace")])
def test_a_fault_that_only_a_window_sees_does_not_lock_a_filter(fault, detector):
    guard = anomaly.ThresholdFilter(AnomalyDetector(detectors=[detector]), 1)
    flagged = scores_of(guard, plant(fault, rows=2400)) >= 1
    assert flagged[FAULT].sum() > 10
    assert not flagged[FAULT.stop + 200 :].any()


def test_a_quantile_filter_fires_and_resolves():
    guard, flagged = anomaly.QuantileFilter(AnomalyDetector(400), q=0.99), []
    for row in plant("offset"):
        flagged.append(guard.classify(guard.score_one(row)))
        guard.learn_one(row)
    assert all(flagged[FAULT][2:10])
    assert np.mean(flagged[FAULT.stop + 300 :]) < 0.02


def test_a_pipeline_with_untidy_rows():
    rng, rows = random.Random(0), []
    for row in plant("offset")[:1900]:
        items = [
            (name, rng.choice([None, "n/a"]) if rng.random() < 0.02 else v)
            for name, v in row.items()
        ]
        rng.shuffle(items)
        rows.append({"note": "text", "id": len(rows)} | dict(items[rng.random() < 0.05 :]))
    detector = AnomalyDetector()
    scores = scores_of(compose.Discard("id") | detector, rows)
    assert list(detector.monitor.channels) == NAMES
    assert (scores[: FAULT.start] < 1).all()
    assert (scores[FAULT] > 1).mean() > 0.9


@pytest.mark.parametrize("names", [["a"], NAMES])
def test_a_row_means_the_same_however_its_values_are_given(names):
    rows, model = [{name: row[name] for name in names} for row in plant()], AnomalyDetector(400)
    scores_of(model, rows[:500])
    model._valve.ceiling, row = np.inf, rows[500]
    rest = {name: row[name] for name in names[1:]}

    def score(x):
        return copy.deepcopy(model).score_one(x)

    assert score(row | {"a": 40.0}) > score(rest) + 0.2
    for forty in 40, "40", Decimal(40), np.float32(40), np.array(40.0):
        assert score(row | {"a": forty}) == score(row | {"a": 40.0})
    for nothing in None, "off", np.nan, np.inf, 1e200, 10**400, (1.0, 2.0), 1j:
        assert score(row | {"a": nothing}) == score(rest)
    assert score(lenient := defaultdict(lambda: 40.0, rest)) == score(rest)
    assert lenient == rest
    cell = np.array(row["a"])
    model.score_one(row | {"a": cell})
    cell[()] = 40
    assert model.score_one(row | {"a": cell}) == score(row | {"a": 40.0})


def test_a_scaler_may_come_first():
    scores = scores_of(preprocessing.StandardScaler() | AnomalyDetector(), plant("offset")[:1600])
    assert (scores[: FAULT.start] < 1).all()
    assert (scores[FAULT][5:] > 1).all()


def test_drift_is_signalled_once_and_the_new_level_is_learned():
    detector, signals = DriftDetector(400), []
    values = np.random.default_rng(1).normal(size=2000) + 8 * (np.arange(2000) >= 900)
    for index, value in enumerate(values):
        detector.update(value)
        if detector.drift_detected:
            signals.append(index)
    assert len(signals) == 1
    assert 900 <= signals[0] < 920
    assert detector.ready


def test_drift_names_the_features():
    detector = DriftDetector()
    for row in plant("offset"):
        detector.update(row)
        if detector.drift_detected:
            break
    assert detector.events[0].channels[0] == "b"


def test_a_machine_at_rest_is_not_taken_for_the_reference():
    model = AnomalyDetector(200)
    scores_of(model, [dict.fromkeys(NAMES, 0.0)] * 400)
    assert not model.ready
    scores_of(model, plant(rows=200))
    assert model.ready


def test_bad_input_is_named():
    with pytest.raises(InputError, match="reference_rows must be at least"):
        AnomalyDetector(5)
    with pytest.raises(InputError, match="did you mean 'hsic'"):
        DriftDetector(detectors=["hisc"])
    with pytest.raises(InputError, match="holds a number"):
        scores_of(AnomalyDetector(200), [{"note": "text"}] * 200)


def test_an_engine_that_was_fitted_anew_to_other_channels_refuses_the_rows():
    rows, model = plant(), AnomalyDetector(400)
    scores_of(model, rows[:400])
    model.monitor.fit(np.random.default_rng(0).normal(size=(400, 2)))
    for call in model.score_one, model.learn_one:
        with pytest.raises(InputError, match="2 channels"):
            call(rows[400])


def test_a_clone_keeps_the_settings():
    settings = {"detectors": ["hsic"], "min_change": {"a": 0.5}, "pairs": [("a", "b")]}
    clone = AnomalyDetector(200, **settings).clone()
    scores_of(clone, plant(rows=200))
    assert clone.monitor.settings == Monitor(**settings).settings
