"""One stream in the daemon: its ordered log, and the scorer that works through it."""

import asyncio
import logging
import time
import zlib
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from monitor.engine.packing import unpack
from monitor.service.alerts import Alerts
from monitor.service.journal import Checkpoint, Journal, Mark
from monitor.service.peak import Peak
from monitor.service.scorer import Recipe, Step
from monitor.service.weights import SLICE_WEIGHT, count, parts, weigh
from monitor.service.workers import WorkerLost, Workers
from monitor.stream.log import Command, Data, End, Entry, FitFailed, Joined, Swap, Tick
from monitor.stream.outputs import Alert
from monitor.stream.progress import Progress
from monitor.stream.runner import Runner

log = logging.getLogger(__name__)

# A stream that has caught up rests this long, so that a trickle is scored in batches.
REST_SECONDS = 0.02
# A checkpoint is due when the log outweighs a share of the last, but not before these.
CHECKPOINT_SECONDS, CHECKPOINT_WEIGHT = 2, 12_000
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1, 300


class Stream:
    """Lives on the event loop. Only its scorer runs elsewhere."""

    def __init__(
        self,
        recipe: Recipe,
        labels: dict[str, str],
        user_labels: dict[str, str],
        journal: Journal,
        workers: Workers,
        alerts: Alerts,
    ) -> None:
        self.name, self.labels, self._alert_labels = recipe.name, labels, user_labels | labels
        self.duplicates, self.peak = 0, Peak()
        # The reference's channels, once they are known.
        self.channels: tuple[str, ...] = ()
        # When it last had data, by the wall clock.
        self.heard = 0
        self.queued_rows = 0
        # Whether its scorer has crashed or been lost, and not yet got past that point.
        self.broken = False
        # If the cause is a lost worker, how far in the stored log it had come.
        self._lost_at: int | None = None
        # Set when it has caught up with its stored log, as far as it can without a fit.
        self.recovered = asyncio.Event()
        self.recipe, self.journal, self._workers, self._alerts = recipe, journal, workers, alerts
        # Each entry with its number in the stored log, or 0: ticks and fits are not stored.
        self._log: deque[tuple[int, Entry]] = deque()
        self._weight = self._unsaved = self._saved_weight = 0
        self._saved_at = time.monotonic()
        # From a third to one. In step, a fleet's streams would have their longest logs all at once.
        self._stagger = (33 + zlib.crc32(self.name.encode(errors="replace")) % 68) / 100
        self._appended = asyncio.Event()
        self._fit: asyncio.Task[Swap | FitFailed] | None = None
        self.seat = workers.seat()
        self._closing = self._ended = False
        # Held by whoever gives a command, and the answer to that command.
        self.upkeep = asyncio.Lock()
        self._answers: deque[asyncio.Future[str]] = deque()
        self._task = asyncio.create_task(self._supervise([self._load()]))
        self._task.add_done_callback(lambda _: self.seat.leave())

    @property
    def backlog(self) -> int:
        """The weight of all that is accepted but not yet scored."""
        return self._weight + self._waiting

    @property
    def busy(self) -> bool:
        return self.backlog > 0 and not self.broken

    @property
    def crashed(self) -> bool:
        """Whether it is broken by a fault of its own, which may never pass."""
        return self.broken and self._lost_at is None

    def append(self, entry: Data | Tick | End) -> None:
        """Add to the log. Data is durable after the store's next commit."""
        self._ended |= isinstance(entry, End)
        if isinstance(entry, Data):
            for part in parts(entry):
                self._logged = self.journal.log.append(self.journal.id, part)
                self._enqueue(self._logged, part)
        elif not (isinstance(entry, Tick) and (self.broken or self._saturated)):
            self._enqueue(0, entry)

    async def obey(self, command: Command) -> str:
        """Return why the command was refused, or nothing once its checkpoint is queued."""
        if self.broken:
            return self.status.reason
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        self._enqueue(0, command)
        either: list[asyncio.Future[Any]] = [answer, self._task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else "it is being stopped or reloaded: try again"

    async def close(self) -> None:
        """Stop at a checkpoint. What is not yet scored stays in the stored log."""
        self._closing = True
        self._appended.set()
        if self.broken:
            self.abandon()
        await asyncio.wait([self._task])

    def abandon(self) -> None:
        self._task.cancel()

    def _load(self) -> Callable[[], Checkpoint]:
        """Read all in which damage would matter. Return a way to get the checkpoint."""
        journal, mark = self.journal, self.journal.mark()
        self.repeats, self._applied, self._logged = mark.repeats, mark.applied, mark.logged
        seen = journal.log.entries(journal.id, mark.applied, mark.logged)
        unseen = journal.log.entries(journal.id, max(mark.applied, mark.logged))
        for number, entry in seen + unseen:
            self._enqueue(number, entry)
            self._logged = number
        self.repeats.recall(e.batch for _, e in unseen if isinstance(e, Joined) or not e.recorded)
        self.status = replace(
            Runner(self.name, self.recipe.settings).status(),
            rows=unpack(mark.progress, Progress).rows,
            firing=tuple(self._firing()),
        )
        if journal.has_cache(tag := self.recipe.tag):
            return partial(journal.checkpoint, mark, tag)
        return [journal.checkpoint(mark, tag)].pop

    def _firing(self) -> list[Alert]:
        alerts = (notice.alert for notice in self._alerts.firing())
        return [alert for alert in alerts if alert.stream == self.name and not alert.of_source]

    def _enqueue(self, number: int, entry: Entry, first: bool = False) -> None:
        (self._log.appendleft if first else self._log.append)((number, entry))
        self._weight += weigh(entry)
        self.queued_rows += count(entry)
        self._appended.set()

    @property
    def _waiting(self) -> int:
        return self.status.waiting * len(self.status.channels)

    @property
    def _saturated(self) -> bool:
        """The runner scores at one go all that waited for its fit, so it is given only a slice.

        A command waits for the fit, so that its effect does not depend on how long that takes.
        """
        return self._fit is not None and (self._waiting >= SLICE_WEIGHT or self._commanded)

    @property
    def _commanded(self) -> bool:
        return bool(self._log) and isinstance(self._log[0][1], Command)

    async def _supervise(self, loaded: list[Callable[[], Checkpoint]]) -> None:
        """After a crash, go back to the checkpoint; if that fails too, to the reference."""
        pause, again = FIRST_RETRY_SECONDS, False
        while not (self._closing and self.broken):
            try:
                # No name here may hold the mark or the checkpoint, which are large.
                await self._start(loaded.pop() if loaded else await self._rewind(not again))
                await self._work()
                if self._closing:
                    return
                again = False
                continue
            except WorkerLost as error:
                pause, again = FIRST_RETRY_SECONDS, False
                self._lost_at = max(self._applied, self._lost_at or 0)
                self._fail(f"{error}; resuming from its checkpoint")
            except Exception as error:
                again, self._lost_at = self.crashed, None
                pause = min(2 * pause, LONGEST_RETRY_SECONDS) if again else FIRST_RETRY_SECONDS
                log.exception("%s: scoring failed; trying again in %g s", self.name, pause)
                self._fail(f"internal error: {error!r}; trying again")
            finally:
                if self._fit:
                    self._fit.cancel()
                self._fit = None
            await asyncio.sleep(0 if self._closing else pause)

    def _fail(self, reason: str) -> None:
        self.status = replace(self.status, state="failed", reason=reason, engine=None)
        self.broken = True
        self.recovered.set()

    def _mend(self) -> None:
        if self.broken and not self._fit:
            log.info("%s: scoring works again", self.name)
            self.broken, self.status, self._lost_at = False, self._true_status, None

    async def _rewind(self, use_cache: bool) -> Callable[[], Checkpoint]:
        await self.seat.vacancy()
        await self.journal.store.settle()
        mark = self.journal.mark()
        applied = self.journal.log.entries(self.journal.id, mark.applied, self._applied)
        for number, entry in reversed(applied):
            self._enqueue(number, entry, first=True)
        self._applied = mark.applied
        if self._ended:
            self._enqueue(0, End())
        return partial(self.journal.checkpoint, mark, self.recipe.tag if use_cache else None)

    async def _start(self, load: Callable[[], Checkpoint]) -> None:
        async with self._workers.starting:
            checkpoint = load()
            self._saved_weight = len(checkpoint.cache) // 8
            self._publish(await self.seat.start(self.recipe, checkpoint, self._firing()))

    async def _work(self) -> None:
        """Score until the stream closes, or is to move to another worker."""
        while not (self._closing or self._should_move):
            if self._fit and self._fit.done():
                # Rows wait for the fit wherever its outcome falls among them, so it may go first.
                self._enqueue(0, self._fit.result(), first=True)
                self._fit = None
            if self._log and not self._saturated:
                await self._advance()
                if self._lost_at is not None and self._applied > self._lost_at:
                    self._mend()
            if not self._log or self._saturated:
                self._appended.clear()
                await self._rest()
        if self._unsaved:
            self._publish(await self.seat.step([], True))

    @property
    def _should_move(self) -> bool:
        return self.seat.displaced and not (self._fit or self.journal.store.problem)

    async def _rest(self) -> None:
        self.recovered.set()
        self._mend()
        if not (self._closing or (self._fit and self._fit.done())):
            until = time.monotonic() + REST_SECONDS
            await self._appended.wait()
            if (left := until - time.monotonic()) > 0 and self._weight < SLICE_WEIGHT:
                await asyncio.sleep(left)

    async def _advance(self) -> None:
        entries: list[Entry] = []
        weight, answer = 0, self._answers.popleft() if self._commanded else None
        # A command has a step to itself.
        while self._log and weight < SLICE_WEIGHT and not (entries and (answer or self._commanded)):
            number, entry = self._log.popleft()
            entries.append(entry)
            weight += weigh(entry)
            self._applied = number or self._applied
            self._unsaved += weigh(entry) if number else 0
        due = (
            self._unsaved > max(self._stagger * self._saved_weight, CHECKPOINT_WEIGHT)
            and time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
            and not self.journal.store.problem
        )
        refusal = "its scoring failed; see the log"
        try:
            self._publish(step := await self.seat.step(entries, due))
            refusal = step.outputs.refusal
        finally:
            if answer:
                answer.set_result(refusal)
            self._weight -= weight
            self.queued_rows -= sum(map(count, entries))

    def _publish(self, step: Step) -> None:
        before, status, outputs = self.status, step.status, step.outputs
        # A replay would show the count of rows going back, and health that is not yet proven.
        self._true_status = status
        self.status = replace(before, firing=status.firing) if self.broken else status
        self.peak.add(outputs.verdicts)
        if outputs.why:
            log.info("%s: reference version %d: %s", self.name, status.version, outputs.why)
        for notice in outputs.notices:
            log.info("%s: %s", self.name, notice)
        changed = status.state != before.state or status.progress // 0.25 > before.progress // 0.25
        if changed and not self.broken:
            log.info("%s: %s", self.name, ": ".join(filter(None, [status.state, status.reason])))
        for alert in outputs.alerts:
            self._alerts.record(alert, self._alert_labels)
        for alert_id, scene in step.scenes.items():
            self._alerts.save_scene(alert_id, scene)
        if saved := step.checkpoint:
            mark = Mark(self._applied, self._logged, self.repeats.trimmed(), saved.progress)
            self.journal.save(mark, saved)
            self._unsaved, self._saved_at = 0, time.monotonic()
            self._saved_weight = len(saved.cache) // 8
        if status.report:
            self.channels = status.channels
        if outputs.fit:
            self.channels = outputs.fit.channels
            self._fit = asyncio.create_task(self._workers.fit(outputs.fit))
            self._fit.add_done_callback(lambda _: self._appended.set())
