"""The daemon's workers, as Ray actors. Streams are dealt out among them in turn."""

import asyncio
import pickle
import time
from itertools import count, cycle
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import RayError, RayTaskError

from monitor.cluster import actor
from monitor.cluster.attach import TASK_CPUS
from monitor.cluster.worker import Worker
from monitor.errors import InputError
from monitor.service.journal import Checkpoint
from monitor.service.scorer import Recipe, Step
from monitor.service.workers import Seat, WorkerLost, Workers
from monitor.stream.log import Entry, FitFailed, Swap
from monitor.stream.outputs import Alert, FitRequest

# How long the daemon waits for all its workers, before it starts with those that there are.
START_SECONDS = 60


class Pool(Workers):
    def __init__(self, size: int | None) -> None:
        super().__init__()
        size = size or max(1, int(ray.cluster_resources()["CPU"]))
        self._news, self._slots = asyncio.Event(), asyncio.Semaphore(size)
        self._workers = [Worker(f"worker-{number + 1}", self._news) for number in range(size)]
        self._homes, self._tokens = cycle(self._workers), count(1)
        self._fitter = ray.remote(num_cpus=TASK_CPUS)(actor.fit)

    async def ready(self) -> "Pool":
        deadline = time.monotonic() + START_SECONDS
        while not all(w.up or w.unfit for w in self._workers) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if all(worker.unfit for worker in self._workers):
            raise InputError(f"--ray: no worker can be used: {self._workers[0].unfit}")
        return self

    def seat(self) -> Seat:
        return _RemoteSeat(self, next(self._homes))

    def describe(self) -> list[dict[str, Any]]:
        return [worker.describe() for worker in self._workers]

    async def fit(self, request: FitRequest) -> Swap | FitFailed:
        async with self._slots:
            try:
                return pickle.loads(await self._fitter.remote(pickle.dumps(request)))
            except RayTaskError:
                raise
            except RayError:
                raise WorkerLost("the worker that fitted it was lost") from None

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    async def vacancy(self) -> None:
        while not any(worker.up for worker in self._workers):
            self._news.clear()
            await self._news.wait()

    def place(self, home: Worker) -> tuple[Worker, int]:
        """Return a worker and a new token: at home if that is up, or else with the least busy."""
        live = [home] if home.up else [worker for worker in self._workers if worker.up]
        if not live:
            raise WorkerLost("no worker is up")
        worker, token = min(live, key=lambda each: len(each.tokens)), next(self._tokens)
        worker.tokens.add(token)
        return worker, token


class _RemoteSeat:
    def __init__(self, pool: Pool, home: Worker) -> None:
        self._pool, self._home, self._at, self._token = pool, home, home, 0
        # What the worker says of the model only when that changes.
        self._model: dict[str, Any] = {}

    @property
    def worker(self) -> str:
        return self._at.name

    @property
    def displaced(self) -> bool:
        return self._at is not self._home and self._home.up

    async def vacancy(self) -> None:
        await self._pool.vacancy()

    async def start(self, recipe: Recipe, checkpoint: Checkpoint, firing: list[Alert]) -> Step:
        self.leave()
        self._at, self._token = self._pool.place(self._home)
        return self._whole(*await self._at.call(self._token, "start", recipe, checkpoint, firing))

    async def step(self, entries: list[Entry], save: bool) -> Step:
        return self._whole(*await self._at.call(self._token, "step", entries, save))

    async def history(self) -> dict[str, Any] | None:
        try:
            return await self._at.call(self._token, "history")
        except WorkerLost:
            return None

    def leave(self) -> None:
        self._at.release(self._token)

    def _whole(self, step: Step, abridged: bool) -> Step:
        if abridged:
            return replace(step, status=replace(step.status, **self._model))
        self._model = {"report": step.status.report, "watched_pairs": step.status.watched_pairs}
        return step
