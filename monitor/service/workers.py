"""Where the arithmetic runs, so that the event loop never does any."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, Protocol, TypeVar

from monitor.service.journal import Checkpoint
from monitor.service.scorer import Recipe, Scorer, Step
from monitor.stream.log import Entry, FitFailed, Swap
from monitor.stream.outputs import Alert, FitRequest

T = TypeVar("T")
# Two, so that one long fit does not hold up the others.
FIT_PROCESSES = 2
# A fitting process holds some hundred megabytes, so an idle one is let go.
IDLE_SECONDS = 60
# Passing between threads costs more than scoring a row, so results go back together, this often.
ROUND_SECONDS = 0.005
# A checkpoint is as large as its stream, so only this many are on their way to a scorer at once.
STARTS = 16


class WorkerLost(Exception):
    """A scorer or a fit is gone, through no fault of its stream."""


class Seat(Protocol):
    """Where one stream's scorer runs. Each `start` makes a new scorer, and forgets the last."""

    @property
    def worker(self) -> str | None:
        """Its name, in a cluster."""

    @property
    def displaced(self) -> bool:
        """Whether a new start would put it in a better place."""

    async def vacancy(self) -> None:
        """Wait until there is somewhere to start."""

    async def start(self, recipe: Recipe, checkpoint: Checkpoint, firing: list[Alert]) -> Step: ...

    async def step(self, entries: list[Entry], save: bool) -> Step: ...

    async def history(self) -> dict[str, Any] | None: ...

    def leave(self) -> None: ...


class _LocalSeat:
    worker, displaced = None, False

    def __init__(self, workers: "Workers") -> None:
        self._score = workers.score
        self._scorer: Scorer | None = None

    async def vacancy(self) -> None:
        pass

    async def start(self, recipe: Recipe, checkpoint: Checkpoint, firing: list[Alert]) -> Step:
        self._scorer = Scorer(recipe)
        return await self._score(partial(self._scorer.start, checkpoint, firing), first=True)

    async def step(self, entries: list[Entry], save: bool) -> Step:
        assert self._scorer
        return await self._score(partial(self._scorer.step, entries, save))

    async def history(self) -> dict[str, Any] | None:
        return await self._score(self._scorer.history) if self._scorer else None

    def leave(self) -> None:
        self._scorer = None


class Workers:
    """One thread that scores, taking slices in the order offered, and processes that fit."""

    def __init__(self) -> None:
        self._scorer = ThreadPoolExecutor(1, "scorer")
        self._jobs: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._rounds: asyncio.Task[None] | None = None
        self._fitters: ProcessPoolExecutor | None = None
        self._slots = asyncio.Semaphore(FIT_PROCESSES)
        self.starting = asyncio.Semaphore(STARTS)
        self._fits = 0
        self._idle: asyncio.TimerHandle | None = None

    def seat(self) -> Seat:
        return _LocalSeat(self)

    def describe(self) -> list[dict[str, Any]]:
        """Return a record of each worker in a cluster."""
        return []

    async def score(self, work: Callable[[], T], first: bool = False) -> T:
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        (self._jobs.appendleft if first else self._jobs.append)((work, result))
        if self._rounds is None or self._rounds.done():
            self._rounds = asyncio.create_task(self._keep_scoring())
        return await result

    async def fit(self, request: FitRequest) -> Swap | FitFailed:
        if self._idle:
            self._idle.cancel()
        self._fits += 1
        try:
            async with self._slots:
                return await self._fit(request)
        finally:
            self._fits -= 1
            if not self._fits:
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._release)

    def close(self) -> None:
        if self._rounds:
            self._rounds.cancel()
        self._scorer.shutdown(cancel_futures=True)
        for process in multiprocessing.active_children():
            process.kill()
        if self._fitters:
            self._fitters.shutdown()

    async def _keep_scoring(self) -> None:
        while self._jobs:
            for result, settle, outcome in await asyncio.wrap_future(
                self._scorer.submit(self._round)
            ):
                if not result.cancelled():
                    settle(outcome)

    def _round(self) -> list[tuple[asyncio.Future[Any], Callable[[Any], None], Any]]:
        done: list[Any] = []
        deadline = time.monotonic() + ROUND_SECONDS
        while self._jobs and time.monotonic() < deadline:
            work, result = self._jobs.popleft()
            try:
                done.append((result, result.set_result, work()))
            except Exception as error:
                done.append((result, result.set_exception, error))
        return done

    async def _fit(self, request: FitRequest) -> Swap | FitFailed:
        # A process that dies takes its neighbour's fit with it, so each fit gets a second try.
        for _ in range(2):
            pool = self._fitters = self._fitters or ProcessPoolExecutor(
                FIT_PROCESSES, multiprocessing.get_context("spawn"), _follow_parent
            )
            try:
                return await _submit(pool, request)
            except BrokenProcessPool:
                if pool is self._fitters:
                    self._release()
        raise MemoryError("the fit was killed twice, perhaps for lack of memory")

    def _release(self) -> None:
        if self._fitters:
            self._fitters.shutdown(wait=False)
        self._fitters = None


def _submit(pool: ProcessPoolExecutor, request: FitRequest) -> asyncio.Future[Swap | FitFailed]:
    # Ctrl-C reaches the whole process group. A child inherits this mask, and leaves it to us.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return asyncio.wrap_future(pool.submit(request.run))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _follow_parent() -> None:
    """Make a fitting process end with the daemon, even if that is killed outright."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
