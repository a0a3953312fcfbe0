import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from scripts.evaluation import figures
from scripts.evaluation import recordings as sets
from scripts.evaluation.methods import Verdicts

SCRIPT = Path(__file__).parents[1] / "scripts" / "evaluate"


def evaluate(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def test_average_precision_with_ties_and_missing_scores():
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.2
    score = rng.integers(5, size=300) + labels
    found = figures.average_precision(np.where(score, score, np.nan), labels)
    assert found == pytest.approx(average_precision_score(labels, score))


def test_figures_of_a_small_case():
    labels, alarm = np.zeros((2, 100), dtype=bool)
    labels[10:20] = labels[50:60] = True
    alarm[12:20] = alarm[90:92] = True
    recording = sets.Recording(None, None, labels, ((range(10, 20), {3}), (range(50, 60), {1})))
    assert figures.measure([(recording, Verdicts(alarm * 1.0, alarm, [(12, 3), (90, 0)]))]) == {
        "F1": pytest.approx(16 / 30),
        "faulty rows in alarm": 0.4,
        "normal rows in alarm": 0.025,
        "average precision": pytest.approx(0.4 * 0.8 + 0.6 * 0.2),
        "incidents caught": 0.5,
        "alerts that are true": 0.5,
        "first channel is a culprit": 1,
        "S": pytest.approx((0.4 + (0.4 + 0.975) / 2) / 2),
    }


def test_batadal_has_its_seven_published_attacks(recordings):
    (case,) = sets.batadal(recordings / "batadal")
    hours = [rows.stop - rows.start for rows in figures.stretches(case.labels)]
    assert hours == [70, 65, 31, 31, 100, 80, 30]
    assert case.reference.shape[1] == case.feed.shape[1] == 43


def test_the_table_of_the_first_tennessee_eastman_fault(recordings):
    done = evaluate(recordings, "--sets", "tep", "--first", "2", "--methods", "default")
    assert done.returncode == 0, done.stderr
    _, name, detected, _, _ = done.stdout.strip().splitlines()[-1].split("|")
    assert name.strip() == "omega-monitor"
    assert float(detected.strip(" %")) > 95  # Every published method sees this step.


def test_a_wrong_folder_is_named(tmp_path):
    done = evaluate(tmp_path)
    assert done.returncode == 2
    assert f"{tmp_path}/skab/other/*.csv not found" in done.stderr
