import asyncio
from contextlib import closing

from monitor.engine.packing import pack, unpack
from monitor.service.history import KEPT_VALUES
from monitor.service.journal import KEPT_VERSIONS, Checkpoint, Journal, Mark
from monitor.service.log import Log
from monitor.service.store import Store


async def saved(folder, checkpoints):
    """Save them for two streams, and return the first's versions and stretches that are left."""
    with closing(Store(folder)) as store:
        log = Log(store)
        ours, other = Journal(log, "pump", ""), Journal(log, "fan", "")
        for checkpoint in checkpoints:
            for journal in (ours, other):
                journal.save(Mark(), checkpoint)
        await store.commit()
        return [n for n in range(99) if ours.reference(n)], list(map(unpack, ours.stretches()))


def test_the_first_and_latest_versions_are_kept(tmp_path):
    made = [Checkpoint(b"", reference=pack(n), version=n) for n in range(1, 31)]
    versions, _ = asyncio.run(saved(tmp_path, made))
    assert versions == [1, *range(31 - KEPT_VERSIONS, 31)]


def test_calm_history_does_not_push_out_that_of_alarms(tmp_path):
    made = [Checkpoint(b"", stretch=(n, n < 6, KEPT_VALUES // 4, pack(n))) for n in range(20)]
    _, stretches = asyncio.run(saved(tmp_path, made))
    assert stretches == [2, 3, 4, 5, 16, 17, 18, 19]
