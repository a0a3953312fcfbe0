"""The front's end of one actor: its queue, and whether it is alive."""

import asyncio
import logging
import pickle
import time
from collections import deque
from typing import Any

import ray
from ray.exceptions import RayError

from monitor.cluster.actor import Actor, Call
from monitor.cluster.attach import WORKER_CPUS, last_line
from monitor.service.scorer import CODE
from monitor.service.workers import WorkerLost

log = logging.getLogger(__name__)
# A remote call costs about a millisecond, so it carries the slices of up to this many streams.
BATCH = 64
# One call travels while another is scored.
LANES = 2
PING_SECONDS, SILENT_SECONDS = 1, 10
_OPTIONS: dict[str, Any] = {
    "num_cpus": WORKER_CPUS,
    "max_restarts": -1,
    "scheduling_strategy": "SPREAD",
    "concurrency_groups": {"pings": 1},
}


class Worker:
    def __init__(self, name: str, news: asyncio.Event) -> None:
        """`news` is set whenever it comes up."""
        self.name, self.up, self._news = name, False, news
        # Why it cannot be used at all.
        self.unfit = ""
        # The scorers that it holds. A token that is not here is fenced off.
        self.tokens: set[int] = set()
        self._place: dict[str, Any] = {}
        # The calls not yet sent, and when each unanswered one was made, oldest first.
        self._jobs: deque[tuple[Call, asyncio.Future[Any]]] = deque()
        self._unanswered: dict[asyncio.Future[Any], float] = {}
        self._queued = asyncio.Event()
        self._actor: Any = ray.remote(**_OPTIONS)(Actor).remote()
        self._task = asyncio.create_task(self._supervise())

    def describe(self) -> dict[str, Any]:
        now = time.monotonic()
        lag = now - next(iter(self._unanswered.values()), now)
        figures = {"up": self.up, "streams": len(self.tokens), "lag_seconds": lag}
        return {"name": self.name} | figures | self._place

    async def call(self, token: int, method: str, *args: Any) -> Any:
        if token not in self.tokens:
            raise self._lost()
        if isinstance(outcome := await self._queue((token, method, args)), Exception):
            raise outcome
        return outcome

    def release(self, token: int) -> None:
        if token in self.tokens:
            self.tokens.remove(token)
            self._queue((token, "leave", ()))

    def close(self) -> None:
        """Ray ends the actor along with this process."""
        self._task.cancel()

    def _queue(self, call: Call) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._jobs.append((call, reply))
        self._unanswered[reply] = time.monotonic()
        self._queued.set()
        return reply

    def _lost(self) -> WorkerLost:
        return WorkerLost(f"{self.name} was lost")

    async def _supervise(self) -> None:
        while True:
            await self._greet()
            log.info(
                "%s: up on %s, as process %d", self.name, *map(self._place.get, ("host", "pid"))
            )
            self.up = True
            self._news.set()
            try:
                # When one fails the others are cancelled, so no late reply is ever read.
                async with asyncio.TaskGroup() as tasks:
                    for _ in range(LANES):
                        tasks.create_task(self._keep_sending())
                    tasks.create_task(self._keep_pinging())
            except* Exception as errors:
                log.warning("%s: lost: %s", self.name, last_line(errors.exceptions[0]))
            self.up = False
            self.tokens.clear()
            self._jobs.clear()
            for reply in list(self._unanswered):
                self._settle(reply, self._lost())

    async def _greet(self) -> None:
        """Wait until Ray has started the actor, with this same code."""
        while True:
            before = self.unfit
            try:
                code, self._place = await self._actor.greet.remote()
                self.unfit = "" if code == CODE else "its node has another version of omega-monitor"
                if not self.unfit:
                    return
            except ray.exceptions.ActorUnavailableError:
                pass
            except RayError as error:
                self.unfit = last_line(error)
            if self.unfit != before:
                log.warning("%s: cannot be used: %s", self.name, self.unfit)
            await asyncio.sleep(PING_SECONDS)

    async def _keep_sending(self) -> None:
        while await self._queued.wait():
            self._queued.clear()
            while size := min(len(self._jobs), BATCH, len(self.tokens) // LANES or 1):
                calls, replies = zip(*(self._jobs.popleft() for _ in range(size)), strict=True)
                outcomes = pickle.loads(await self._actor.run.remote(pickle.dumps(calls)))
                for reply, outcome in zip(replies, outcomes, strict=True):
                    self._settle(reply, outcome)

    async def _keep_pinging(self) -> None:
        pid = self._place["pid"]
        try:
            while await asyncio.wait_for(self._actor.ping.remote(), SILENT_SECONDS) == pid:
                await asyncio.sleep(PING_SECONDS)
        except TimeoutError:
            await asyncio.to_thread(ray.kill, self._actor, no_restart=False)
            raise WorkerLost(f"no answer for {SILENT_SECONDS} s") from None
        raise WorkerLost("it has restarted")

    def _settle(self, reply: asyncio.Future[Any], outcome: Any) -> None:
        del self._unanswered[reply]
        if not reply.cancelled():
            reply.set_result(outcome)
