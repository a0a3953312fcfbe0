import numpy as np

from monitor.engine.packing import pack, unpack
from monitor.feeds.reading import ReadSettings
from monitor.service.history import Stretch
from monitor.service.scorer import Recipe, Scorer
from monitor.stream.log import Data
from monitor.stream.settings import ReferenceSettings, StreamSettings
from tests.stream.drive import NAMES, pump, rows


def test_single_rows_leave_the_same_plots_and_history_as_one_batch():
    values = pump(1211, fault=(700, 780))

    def run(size):
        settings = StreamSettings(reference=ReferenceSettings(rows=400))
        scorer = Scorer(Recipe("p7", settings, ReadSettings()))
        fit = scorer.step([Data(rows(range(400), values[:400], NAMES))], False).outputs.fit
        steps = [scorer.step([fit.run()], False)]
        for at in np.split(np.arange(400, 1211), range(size, 811, size)):
            steps.append(scorer.step([Data(rows(at, values[at], NAMES))], False))
        plotted = scorer.history()
        steps.append(scorer.step([], True))
        saved = [step.checkpoint.stretch for step in steps if step.checkpoint]
        kept = [unpack(stretch[-1], Stretch) for stretch in saved if stretch]
        assert np.concatenate([each.numbers for each in kept]).tolist() == list(range(811))
        np.testing.assert_array_equal(np.vstack([each.rows.values for each in kept]), values[400:])
        scenes = {name: scene for step in steps for name, scene in step.scenes.items()}
        assert len(scenes) == 1
        return pack(plotted), scenes

    assert run(1) == run(1000)
