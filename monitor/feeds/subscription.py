"""Drives a broker's blocking client: take what has arrived, log it, and only then acknowledge."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Protocol

from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.feeds.payloads.decoded import Decoded
    from monitor.feeds.source import Intake

RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 10.0


class Subscription(Protocol):
    """All its methods are called on one thread, which is not the event loop's."""

    # Whether the broker has agreed to send.
    connected: bool
    # Where to resume after what was last taken, if the broker does not keep track alone.
    position: Any

    def take(self) -> Decoded:
        """Wait briefly for messages. Raise InputError or OSError while the broker is away."""

    def acknowledge(self) -> None:
        """Tell the broker that what was last taken is safe."""

    def close(self) -> None: ...


async def consume(subscription: Subscription, intake: Intake) -> None:
    loop, thread, pause = asyncio.get_running_loop(), ThreadPoolExecutor(1), RETRY_SECONDS
    try:
        while True:
            try:
                decoded = await loop.run_in_executor(thread, subscription.take)
            except (InputError, OSError) as error:
                intake.down(str(error))
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
                continue
            if subscription.connected:
                intake.up()
                pause = RETRY_SECONDS
            report(decoded, intake)
            if decoded.batches:
                await intake.put(decoded.batches, subscription.position)
            await asyncio.shield(loop.run_in_executor(thread, subscription.acknowledge))
    finally:
        thread.submit(subscription.close)
        thread.shutdown(wait=False)


def report(decoded: Decoded, intake: Intake) -> None:
    for name, reason in decoded.left_out.items():
        intake.left_out(name, reason)
    if decoded.rejected:
        intake.malformed(decoded.rejected[-1][1], len(decoded.rejected))
