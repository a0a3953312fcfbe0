"""Small feeds, and ways to push them through an aligner or a runner."""

import numpy as np

from monitor.stream.align import Aligner
from monitor.stream.block import join
from monitor.stream.durations import SECOND
from monitor.stream.log import Data, Tick
from monitor.stream.rows import Readings, Rows

T0 = 1_799_136_000 * SECOND
NAMES = ("flow", "pressure", "current")


def at(seconds):
    return T0 + np.round(np.multiply(seconds, 1000)).astype(np.int64) * 10**6


def rows(seconds, values, channels=("a",)):
    values = np.array(values, dtype=float).reshape(-1, len(channels))
    return Rows(tuple(channels), values, None if seconds is None else at(seconds))


def readings(*triples):
    """Make readings of (second, channel, value) triples."""
    seconds, names, values = zip(*triples, strict=True)
    channels = tuple(dict.fromkeys(names))
    index = np.array([channels.index(name) for name in names])
    return Readings(channels, index, np.array(values, dtype=float), at(seconds))


def aligned(entries, interval=None, lateness=None, aggregate="last"):
    """Return all the rows made of these batches or entries, the counters and the notices."""
    aligner, blocks, notices = Aligner.new(interval, lateness, aggregate), [], []
    for entry in entries:
        if isinstance(entry, Tick):
            blocks += aligner.tick(entry)
        else:
            blocks += aligner.add(entry if isinstance(entry, Data) else Data(entry), notices)
    return join([block for block in blocks + aligner.flush() if block]), aligner.counters, notices


def seconds_of(block):
    return ((block.times - T0) / SECOND).tolist()


def pump(n, fault=(0, 0), seed=0):
    """Return the values of three coupled channels; the flow drops over the rows of `fault`."""
    rng = np.random.default_rng(seed)
    load = rng.normal(size=(n, 1))
    values = [40, 3, 12] + (load + 0.3 * rng.normal(size=(n, 3))) * [2, 0.1, 0.5]
    values[slice(*fault), 0] -= 16
    return values


class Driver:
    """Steps a runner, fits on the spot, and keeps all that comes out."""

    def __init__(self, runner):
        self.runner, self.verdicts, self.alerts, self.notices = runner, [], [], []

    def step(self, *entries, fit=True):
        out = self.runner.step(entries)
        self.verdicts += out.verdicts
        self.alerts += out.alerts
        self.notices += out.notices
        return self.step(out.fit.run()) if fit and out.fit else self

    def all(self, field):
        return np.concatenate([getattr(verdicts, field) for verdicts in self.verdicts])

    def story(self):
        return [
            (a.id, a.state, a.started_at, a.onset_at, a.ended_at, a.channels) for a in self.alerts
        ]
