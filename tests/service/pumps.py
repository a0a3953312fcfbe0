"""Rows of a small pump, whose flow can be pushed off its curve."""

import csv

import numpy as np

START = 1_767_225_600


def pump_rows(first, count, *, fault=False, **extra):
    """Rows `first` and on, a second apart. The same arguments give the same rows."""
    random = np.random.default_rng(first)
    speed = random.uniform(1, 2, count)
    noise = random.normal(0, 0.02, (count, 2))
    flow, power = 3 * speed + noise[:, 0] + 1.5 * fault, speed**2 + noise[:, 1]
    return [
        {"time": START + first + i, "speed": s, "flow": f, "power": p} | extra
        for i, (s, f, p) in enumerate(np.column_stack([speed, flow, power]).round(4).tolist())
    ]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
