"""The engine's public face."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np

from monitor.engine import frames, state
from monitor.engine.alerts import KINDS, STATE, STATES
from monitor.engine.explain import shares
from monitor.engine.intake import AGE
from monitor.engine.learn import learn
from monitor.engine.model import Model
from monitor.engine.result import ReferenceReport, Result, Status
from monitor.engine.settings import Settings
from monitor.errors import InputError


class Monitor:
    """Learns what is normal from a reference, then judges rows as they come.

    Every argument is optional; docs/python.md describes them. `false_alarm_every`, in rows, is
    the one that most users set.

    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(3000, 1)) + 0.1 * rng.normal(size=(3000, 3))
    >>> x[2500:, 1] += 1
    >>> m = Monitor().fit(x[:2000], channels=["flow", "pressure", "current"])
    >>> event = m.process(x[2000:]).events[0]
    >>> event.state, event.start, event.channels[0]
    ('firing', 500, 'pressure')
    """

    def __init__(
        self,
        *,
        window: int | None = None,
        stride: int | None = None,
        n_components: int | None = None,
        gamma: float | None = None,
        detectors: Sequence[str] | None = None,
        false_alarm_every: float = 100_000,
        for_rows: int | None = None,
        min_change: Mapping[str, float] | None = None,
        subspace_limit: float | None = None,
        pairs: Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.settings = Settings(
            window, stride, n_components, gamma, detectors, false_alarm_every,
            for_rows, min_change, subspace_limit, pairs,
        )  # fmt: skip
        # The values and the three kinds of mark that `fit` was given, which `save` stores.
        self.reference: tuple[np.ndarray, ...] | None = None
        self._fitted: Model | None = None

    def fit(
        self,
        reference: Any,
        channels: Sequence[str] | None = None,
        *,
        held: np.ndarray | None = None,
        breaks: np.ndarray | None = None,
        vouched: np.ndarray | None = None,
    ) -> Self:
        """Learn from normal rows, an array or a frame, and forget all else. NaN is missing.

        `held` and `breaks` are as for `process`. `vouched` (n,) marks rows that are to be learned
        as normal however odd they look.
        """
        x, names = frames.reference_values(reference, channels)
        marks = (
            _mark(held, x.shape, "held"),
            _mark(breaks, x.shape[:1], "breaks"),
            _mark(vouched, x.shape[:1], "vouched"),
        )
        self._fitted = learn(x, names, *marks, self.settings)
        self.reference = tuple(array.copy() for array in (x, *marks))
        return self

    def process(
        self, rows: Any, *, held: np.ndarray | None = None, breaks: np.ndarray | None = None
    ) -> Result:
        """Judge the next rows. Any batching of the same rows gives the same verdicts.

        `held` (n, M) marks cells that were carried forward, which are never called stuck.
        `breaks` (n,) marks rows that do not follow on from the one before: windows restart there.
        """
        model = self._model
        x = frames.values(rows, model.channels)
        result = model.process(
            x,
            None if held is None else _mark(held, x.shape, "held"),
            None if breaks is None else _mark(breaks, x.shape[:1], "breaks"),
        )
        result.source, result.monitor = rows, self
        return result

    def peek(self, row: Any) -> float:
        """Return the score that `row` would get if it came next. Nothing changes."""
        model = self._model
        x = frames.values(row, model.channels)
        if len(x) != 1:
            raise InputError(f"peek takes one row, not {len(x)}")
        return model.peek(x)

    def expected(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return observed and expected values (n, M) for any run of rows. Nothing changes.

        A counter appears as its rise from row to row.
        """
        model, x = self._model, frames.values(rows, self.channels)
        conditioner, known = model.intake.conditioner, np.isfinite(x)
        z = conditioner.apart(x, known, np.arange(1, len(x) + 1), past=1)[1:]
        both = np.array([np.where(known, z, np.nan), model.explainer.expected(z, model.intake)])
        observed, expected = conditioner.in_units(both)
        return observed, expected

    def status(self) -> Status:
        model = self._model
        model.rewind()
        alerts, subspace, hsic = model.alerts, model.subspace, model.hsic
        verdicts = alerts.evidence / alerts.limits[:, None]
        states = [STATES[int(state)] for state in alerts.counters[:, STATE].tolist()]
        whole = 1.0 if model.intake.clock.item(AGE) >= model.intake.window else np.nan
        return Status(
            score=alerts.score.item(),
            subspace=subspace.score.item() * whole if subspace else np.nan,
            detectors=dict(zip(model.detectors, verdicts[:, -1].tolist(), strict=True)),
            alerts=dict(zip(KINDS, states, strict=True)),
            hsic=hsic.now * whole if hsic else np.empty(0),
            usual_hsic=hsic.usual if hsic else np.empty(0),
            blame=shares(verdicts[:, :-1]),
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which every later version can load."""
        from monitor.engine import archive

        archive.save(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Monitor":
        from monitor.engine import archive

        return archive.load(path)

    def state(self) -> dict[str, np.ndarray]:
        """Everything needed to carry on, as plain arrays. Only this version can read it."""
        self._model.settle()
        return state.flatten((self.settings, self._model))

    @classmethod
    def from_state(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        monitor = cls()
        monitor.settings, monitor._fitted = state.restore(arrays)
        return monitor

    @property
    def channels(self) -> tuple[str, ...]:
        return self._model.channels

    @property
    def watched_pairs(self) -> list[tuple[str, str]]:
        """The pairs whose HSIC is followed, the most dependent on the reference first."""
        hsic, names = self._model.hsic, self.channels
        return [(names[a], names[b]) for a, b in hsic.pairs.tolist()] if hsic else []

    @property
    def window(self) -> int:
        return self._model.intake.window

    @property
    def stride(self) -> int:
        return self._model.intake.stride

    @property
    def rows(self) -> int:
        """How many rows have been processed since `fit`."""
        return self._model.rows

    @property
    def report(self) -> ReferenceReport:
        return self._model.report

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise InputError("the monitor has no reference yet: call fit first")
        return self._fitted


def _mark(given: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    if given is None:
        return np.zeros(shape, bool)
    marks = np.array(given, bool, order="C")
    if marks.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {marks.shape}")
    return marks
