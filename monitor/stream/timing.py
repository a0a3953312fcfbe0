"""What timestamps say: which are wild, how far apart rows usually are, and what is an outage."""

import msgspec
import numpy as np

from monitor.stream.durations import DAY, HOUR, MINUTE, SECOND

# 2001-01-01. A clock that was never set starts in 1970, 1980 or 2000.
EARLIEST_SET_CLOCK = 978_307_200 * SECOND
# No gap shorter than this many intervals is an outage.
OUTAGE_INTERVALS = 20

_ROUND = np.array(
    [step * 10**power for power in range(9) for step in (1, 2, 5)]
    + [SECOND // 4]
    + [unit * step for unit in (SECOND, MINUTE) for step in (1, 2, 3, 4, 5, 6, 10, 15, 20, 30)]
    + [HOUR * step for step in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY, 7 * DAY]
)


class Counters(msgspec.Struct):
    """Irregular input so far. docs/alignment.md gives the rule for each."""

    late: int = 0
    out_of_order: int = 0
    repeated: int = 0
    wild_time: int = 0
    unset_clock: int = 0
    outages: int = 0
    unscored: int = 0


def span(times: np.ndarray) -> tuple[int, int]:
    """Return the earliest and the latest time, and quickly so for the single row of a live feed."""
    return (times.item(), times.item()) if len(times) == 1 else (int(times.min()), int(times.max()))


def mend(
    times: np.ndarray, clock: int, leap: int, counters: Counters, forward_only: bool
) -> tuple[np.ndarray, int]:
    """Give wild times the `clock`'s. Return the times, and how many of them are beyond doubt.

    The clock follows the sound times; if `forward_only`, it shows the latest of them. A time is
    wild if it is more than `leap` ahead of the clock and the next one comes back. So a leap at
    the very end, which may just as well be the end of an outage, is still in doubt.
    """
    if int(times.max()) - min(clock, int(times.min())) <= leap:
        return times, len(times)
    starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
    distinct, lengths = times[starts], np.diff(starts, append=len(times))
    last, seen = len(distinct) - 1, 0
    for at in [*np.flatnonzero(distinct[1:] < distinct[:-1] - leap).tolist(), last]:
        if at > seen:
            clock = int(distinct[seen:at].max(initial=clock) if forward_only else distinct[at - 1])
        time, seen = int(distinct[at]), at
        if at < last and time - clock > leap and 2 * int(distinct[at + 1]) < time + clock:
            distinct[at] = clock
            counters.wild_time += int(lengths[at])
    return np.repeat(distinct, lengths), int(starts[-1]) if time - clock > leap else len(times)


def round_interval(measured: float) -> int:
    """Return the interval that someone probably chose, given one measured through jitter."""
    nearest = _ROUND[np.abs(np.log(_ROUND / measured)).argmin()]
    return (
        int(nearest) if abs(nearest / measured - 1) < 0.1 else max(1, int(float(f"{measured:.2g}")))
    )


def pace_of_rows(times: np.ndarray) -> tuple[int, int] | None:
    """Return the usual interval between rows, and the longest gap that is not an outage.

    Unless most rows keep one beat, the interval is a mean, so that it is right for rows that come
    in bursts or share a time.
    """
    steps = np.diff(times.astype(float))
    if not (steps > 0).any():
        return None
    long_step = 5 * np.quantile(steps[steps > 0], 0.95, method="lower")
    beat = np.median(steps)
    regular = beat >= SECOND and np.mean(np.abs(steps - beat) <= beat / 10) >= 0.75
    interval = round_interval(
        beat if regular else steps[(steps >= 0) & (steps <= long_step)].mean()
    )
    return interval, int(min(max(OUTAGE_INTERVALS * interval, long_step), 2.0**62))


def interval_of_readings(
    index: np.ndarray, times: np.ndarray, ended: bool
) -> tuple[int, int] | None:
    """Return the typical channel's interval and the last time it rests on, or None if too early.

    It rests on the earliest readings alone: until most channels have 12, or one has 200.
    """
    index, times = np.unique(np.column_stack([times, index]), axis=0).T[::-1]
    by_channel = np.argsort(index, kind="stable")
    rank = np.empty(len(index), dtype=int)
    rank[by_channel] = np.arange(len(index)) - np.searchsorted(index[by_channel], index[by_channel])
    enough = (2 * np.cumsum(rank == 11) >= np.cumsum(rank == 0)) | (rank == 199)
    if not (enough.any() or ended):
        return None
    until = int(times[enough.argmax() if enough.any() else -1])
    used = by_channel[times[by_channel] <= until]
    series = np.split(times[used], np.flatnonzero(np.diff(index[used])) + 1)
    usual = sorted(float(np.median(np.diff(own))) for own in series if len(own) > 1)
    return (round_interval(usual[(len(usual) - 1) // 2]) if usual else SECOND), until
