import json

import numpy as np
import pytest

import monitor
from monitor.engine.packing import pack, unpack
from monitor.engine.result import Status
from monitor.stream.alerts import Alerts
from monitor.stream.outputs import Outputs, Verdicts
from monitor.web.recorder import Recorder, Trace
from monitor.web.views import dependence


@pytest.mark.parametrize("coarsest", [None, 4])
@pytest.mark.parametrize("pieces", [1, 7, 400])
def test_a_trace_is_the_extremes_of_each_run_for_any_batching(coarsest, pieces):
    table = np.random.default_rng(0).normal(size=(1003, 2))
    table[::3, 1] = np.nan
    trace = Trace(table[:0], table[:0])
    for piece in np.array_split(table, pieces):
        trace.add(piece, 20, coarsest)
    size = coarsest or 64
    runs = [table[start : start + size] for start in range(0, len(table), size)][-20:]
    assert trace.low.tolist() == [np.nanmin(run, axis=0).tolist() for run in runs]
    assert trace.high.tolist() == [np.nanmax(run, axis=0).tolist() for run in runs]


def test_scenes_are_the_same_for_any_batching_and_across_checkpoints():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2500, 1)) + 0.1 * rng.normal(size=(2500, 3))
    x[2000:, 1] += 2

    def record(size):
        model, recorder, scenes = monitor.Monitor().fit(x[:1000]), Recorder(), {}
        recorder.sample(model.channels, x[:1000])
        for rows in np.split(x[1000:], 1500 // size):
            r = model.process(rows)
            windows = r.windows.row, r.windows.subspace
            out = Outputs([Verdicts(r.first_row, None, rows, r.score, r.alarm, *windows)])
            out.alerts = [a for e in r.events for a in Alerts("s").fire(e, 0, None, None)]
            scenes |= recorder.add(out, model)
            recorder = unpack(pack(recorder), Recorder)
        assert not recorder.filming
        return scenes, json.dumps(recorder.history())

    scenes, history = record(1500)
    assert (scenes, history) == record(10)
    (scene,) = map(json.loads, scenes.values())
    assert scene["x"][0] == pytest.approx(800, abs=10) and len(scene["x"]) >= 400
    before, after = np.array(scene["pairs"][0][0]), np.array(scene["pairs"][0][1])
    assert np.mean(before[0] - before[1]) == pytest.approx(0, abs=0.1)
    assert np.mean(after[0] - after[1]) == pytest.approx(2, abs=0.1)


def test_the_matrix_of_a_wide_stream_keeps_the_pairs_that_changed():
    names = [f"c{i}" for i in range(100)]
    pairs = [(a, b) for i, a in enumerate(names) for b in names[i + 1 :]]
    now = np.r_[np.full(len(pairs) - 1, 0.1), 0.9]
    status = Status(0, 0, {}, {}, now, np.full(len(pairs), 0.1), np.empty(0))
    matrix = dependence(names, pairs, status)
    assert matrix["channels"] == [*names[:62], "c98", "c99"]
    assert len(matrix["pairs"]) == 64 * 63 // 2 and matrix["pairs"][-1] == (62, 63, 0.1, 0.9)
