"""`scan --report`: a finished backtest as one HTML file."""

from collections.abc import Collection
from typing import Any

from monitor.cli.backtest import Trial
from monitor.cli.findings import irregular
from monitor.web.report import report
from monitor.web.views import dependence, summary


def as_html(understood: dict[str, list[str]], trials: Collection[Trial], zone: str) -> str:
    chapters = [trial.chapter for trial in trials if trial.chapter]
    for trial, chapter in zip(trials, chapters, strict=True):
        chapter.record = _record(trial)
    return report(chapters, understood, zone)


def _record(trial: Trial) -> dict[str, Any]:
    status = trial.runner.status()
    record = summary(trial.runner.name, status) | {
        "state": "failed" if trial.failure else "watching",
        "reason": trial.failure,
        "scored": trial.scored,
        "incidents": trial.incidents,
        "notes": [*irregular(status), *trial.notices],
        "dependence": dependence(status.channels, status.watched_pairs, status.engine),
    }
    if (labels := trial.labels) and not trial.failure:
        record["against_labels"] = labels.lines()
        record["labelled"] = (labels.incidents() / (1e9 if labels.timed else 1)).tolist()
    return record
