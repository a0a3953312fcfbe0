"""The grid, one reading at a time. It knows no wild times and no outages."""

import math


def grid(triples, interval, lateness, mean):
    """Return {slot: {channel: (value, held)}} for (time, channel, value) in order of arrival."""
    cells, newest = {}, -math.inf
    for time, channel, value in triples:
        newest = max(newest, time)
        slot = max(time // interval, (newest - lateness) // interval)
        cells.setdefault(slot, {}).setdefault(channel, []).append((time, value))
    table, last = {}, {}
    for slot in range(min(cells), max(cells) + 1):
        table[slot] = {
            channel: (value, not math.isnan(value)) for channel, (_, value) in last.items()
        }
        for channel, found in cells.get(slot, {}).items():
            time, value = sorted(found, key=lambda reading: reading[0])[-1]
            own = [v for t, v in found if t // interval == slot and not math.isnan(v)]
            if channel not in last or time > last[channel][0]:
                last[channel] = time, sum(own) / len(own) if mean and own else value
                table[slot][channel] = last[channel][1], False
    return table
