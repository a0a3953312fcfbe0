"""What runs in the cluster. It stores nothing, so it may die at any moment.

Work travels as pickled bytes: Ray would hand over arrays read-only, and pin their buffers.
"""

import os
import pickle
import traceback
from typing import Any

import numpy as np
import ray
from msgspec.structs import replace

from monitor.service.scorer import CODE, Scorer, Step
from monitor.service.workers import WorkerLost

# A scorer's token, the name of a method of `Actor`, and its arguments.
Call = tuple[int, str, tuple[Any, ...]]
_NOTHING = np.empty(0)


class Actor:
    """Holds the scorers of many streams, each under a token that is never used twice."""

    def __init__(self) -> None:
        self._scorers: dict[int, Scorer] = {}
        self._told: dict[int, object] = {}

    def greet(self) -> tuple[str, dict[str, Any]]:
        """Forget every scorer. Return the version of the code, and where it runs."""
        self._scorers, self._told = {}, {}
        node = ray.get_runtime_context().get_node_id()
        return CODE, {"node": node, "host": ray.util.get_node_ip_address(), "pid": os.getpid()}

    @ray.method(concurrency_group="pings")
    def ping(self) -> int:
        """Answer on a thread of its own, however long the scoring takes."""
        return os.getpid()

    def run(self, calls: bytes) -> bytes:
        return pickle.dumps([self._answer(*call) for call in pickle.loads(calls)])

    def _answer(self, token: int, method: str, args: tuple[Any, ...]) -> Any:
        if method != "start" and token not in self._scorers:
            return WorkerLost("its worker has restarted")
        try:
            return getattr(self, f"_{method}")(token, *args)
        except Exception as error:
            failure = RuntimeError(repr(error))
            failure.add_note(traceback.format_exc())
            return failure

    def _start(self, token: int, recipe: Any, *args: Any) -> tuple[Step, bool]:
        self._scorers[token] = Scorer(recipe)
        return self._lighten(token, self._scorers[token].start(*args))

    def _step(self, token: int, *args: Any) -> tuple[Step, bool]:
        return self._lighten(token, self._scorers[token].step(*args))

    def _history(self, token: int) -> dict[str, Any] | None:
        return self._scorers[token].history()

    def _leave(self, token: int) -> None:
        del self._scorers[token]
        self._told.pop(token, None)

    def _lighten(self, token: int, step: Step) -> tuple[Step, bool]:
        """Leave out the rows, and what was said before of the model. Say if that was left out."""
        out, status = step.outputs, step.status
        out.verdicts = [replace(part, values=_NOTHING, rows=None) for part in out.verdicts]
        before, self._told[token] = self._told.get(token), (status.report, status.watched_pairs)
        if before != self._told[token]:
            return step, False
        return replace(step, status=replace(status, report=None, watched_pairs=())), True


def fit(request: bytes) -> bytes:
    return pickle.dumps(pickle.loads(request).run())
