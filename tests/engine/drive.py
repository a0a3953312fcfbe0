"""Fit a monitor to the simulated pump, and break the pump."""

import copy
import functools

import monitor
from tests.plants import CHANNELS, pump

LEARN, LEAD, LENGTH = 6000, 300, 700
FLOW, PRESSURE, INLET, VIBRATION, VOLTAGE = map(
    CHANNELS.index, ("flow", "pressure", "inlet", "vibration", "voltage")
)


@functools.cache
def _plain():
    return monitor.Monitor().fit(pump(LEARN + LEAD + LENGTH)[:LEARN], CHANNELS)


def fitted(**settings):
    """Return a fresh monitor, and healthy rows that follow its reference."""
    x = pump(LEARN + LEAD + LENGTH)
    made = monitor.Monitor(**settings).fit(x[:LEARN], CHANNELS) if settings else _plain()
    return copy.deepcopy(made), x[LEARN:]


def fired(result, kind=None):
    return [e for e in result.events if e.state == "firing" and kind in (None, e.kind)]


def outline(events):
    return [(e.state, e.kind, e.row, e.start, e.channels, e.pairs, e.detectors) for e in events]
