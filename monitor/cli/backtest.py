"""Drives one stream runner for each machine in a file, with the fits done on the spot."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from monitor.cli.labels import Labels
from monitor.cli.plan import Plan
from monitor.cli.results import Results
from monitor.errors import InputError, suggest
from monitor.service.references import References
from monitor.stream.block import Block
from monitor.stream.log import Data, End, Entry
from monitor.stream.outputs import Alert
from monitor.stream.rows import Readings, Rows, select
from monitor.stream.runner import Runner
from monitor.web.report import MOST_INCIDENTS, Chapter

# One reading can fill many rows of a grid, so readings go in by the handful.
_READINGS_PER_STEP = 4096


@dataclass(slots=True)
class Trial:
    """One stream's backtest so far."""

    runner: Runner
    failure: str = ""
    scored: int = 0
    in_alarm: int = 0
    incidents: int = 0
    # The first incidents by id, each in its latest state.
    alerts: dict[str, Alert] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    labels: Labels | None = None
    chapter: Chapter | None = None


class Backtest:
    """A stream that cannot be scanned is set aside with its reason; the others go on."""

    def __init__(self, plan: Plan, references: References | None, results: Results) -> None:
        self.trials: dict[str, Trial] = {}
        self._plan, self._references, self._results = plan, references, results

    def feed(self, key: str, batch: Rows | Readings, labels: np.ndarray | None) -> None:
        """Scan the next batch. `key` names the machine, and is empty if the file is not split."""
        if key not in self.trials:
            trial = self.trials[key] = Trial(Runner(key or self._plan.name, self._plan.settings))
            trial.labels = None if labels is None else Labels()
            trial.chapter = Chapter(trial.alerts) if self._results.report else None
            if self._references is not None:
                self._teach(key, self._references, batch)
        if (known := self.trials[key].labels) and labels is not None:
            known.read(labels, batch.times)
        for part in _parts(batch):
            self._step(key, Data(part, recorded=True))

    def finish(self) -> None:
        """Score the last rows. Raise InputError if no stream could be scanned."""
        for key, trial in self.trials.items():
            self._step(key, End())
            if trial.runner.unmet and not trial.failure:
                self._fail(key, trial.runner.unmet)
            if not (trial.failure or trial.scored):
                self._fail(key, self._why_unscored(trial))
        if not self.trials:
            raise InputError(f"{self._plan.file}: there are no rows to scan")
        if all(trial.failure for trial in self.trials.values()):
            key, trial = next(iter(self.trials.items()))
            raise InputError(f"no stream could be scanned; {key}: {trial.failure}")

    def _teach(self, key: str, known: References, first: Rows | Readings) -> None:
        only = not key and len(known.by_key) == 1
        name = next(iter(known.by_key)) if only else key or self._plan.name
        reference, entry = known.find(name), known.entry(name)
        path = self._plan.settings.reference.path
        if reference is None or entry is None:
            hint = suggest(name, known.by_key)
            self._fail(key, f"the reference {path} has no data for this machine; {hint}")
            return
        needed = reference.channels
        if isinstance(reference, Rows):
            needed = Block(reference.channels, reference.values).reporting()
        absent = [name for name in needed if name not in first.channels]
        # Long-form data may name a channel only later, but a header has named them all.
        if absent and (isinstance(first, Rows) or len(absent) == len(needed)):
            others = [name for name in first.channels if name not in reference.channels]
            hint = f"{suggest(absent[0], others)} Then use --rename, or else" if others else "use"
            more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
            self._fail(
                key,
                f"it lacks {absent[0]!r}{more} of the reference {path}; "
                f"{hint} --ignore to leave it out",
            )
        self._step(key, entry)

    def _step(self, key: str, entry: Entry) -> None:
        trial = self.trials[key]
        if trial.failure:
            return
        out = trial.runner.step([entry])
        trial.notices += out.notices
        for verdicts in out.verdicts:
            trial.scored += len(verdicts.score)
            trial.in_alarm += int(verdicts.alarm.sum())
            self._results.write_scores(key, verdicts)
        for alert in out.alerts:
            trial.incidents += alert.state == "firing"
            if alert.id in trial.alerts or len(trial.alerts) < MOST_INCIDENTS:
                trial.alerts[alert.id] = alert
            self._results.write_alert(alert)
        if trial.labels:
            trial.labels.hear(out)
        if trial.chapter:
            trial.chapter.add(out, trial.runner.model)
        if trial.runner.failure:
            self._fail(key, f"cannot learn from the reference: {trial.runner.failure}")
        elif out.fit:
            self._step(key, out.fit.run())

    def _fail(self, key: str, reason: str) -> None:
        if not key:
            raise InputError(f"{self._plan.file}: {reason}")
        self.trials[key].failure = reason

    def _why_unscored(self, trial: Trial) -> str:
        status, wanted = trial.runner.status(), self._plan.settings.reference
        if wanted.path:
            return f"its {status.rows:,} rows are too few to scan, or to show their interval"
        return f"it has {status.rows:,} rows, so a reference of {wanted.extent} leaves none to scan"


def _parts(batch: Rows | Readings) -> Iterator[Rows | Readings]:
    if isinstance(batch, Rows):
        yield batch
        return
    for start in range(0, len(batch), _READINGS_PER_STEP):
        yield select(batch, slice(start, start + _READINGS_PER_STEP))
