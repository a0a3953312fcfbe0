"""Tell the user how good a reference is."""

import numpy as np

from monitor.engine.intake import Intake
from monitor.engine.result import ReferenceReport
from monitor.engine.rows import Reference
from monitor.engine.words import listing

# With fewer independent samples than this, a channel's limits are more than half as wide again.
FEW_SAMPLES = 10
# A budget this many times the reference's length is mostly extrapolation.
FAR = 100


def describe(
    reference: Reference, intake: Intake, given: int, abnormal: list[tuple[int, int]], every: float
) -> ReferenceReport:
    names, conditioner = np.array(reference.channels), intake.conditioner
    empty, learned = np.isnan(conditioner.centre), len(reference.z)
    moving = ~empty & ~conditioner.constant
    effective = reference.effective
    set_aside = dict.fromkeys(names[empty].tolist(), "almost no readings, so it is not watched")
    for name in names[conditioner.constant].tolist():
        set_aside[name] = "constant, so it is watched only for a move"
    notes = [f"{listing(twins)} are the same signal." for twins in _twins(reference, moving)]
    if counters := names[conditioner.counter].tolist():
        notes.append(f"Watched by the rise from row to row, as counters: {listing(counters)}.")
    if slow := names[moving & (effective < FEW_SAMPLES)].tolist():
        notes.append(
            f"{listing(slow)} wandered too slowly for this reference to show the usual range, "
            "so a change of level there must be large to count."
        )
    if every > FAR * learned:
        notes.append(
            f"The reference is short for one false alert in {every:,.0f} rows, so limits are wide. "
            "A longer one would catch smaller faults."
        )
    if not len(reference.rows.ends):
        notes.append("No stretch without a break fills a window, so only single rows are judged.")
    if learned < given:
        notes.append(f"{learned:,} of the rows were learned from, spread over the whole.")
    typical = np.median(effective[moving]) if moving.any() else 1
    return ReferenceReport(given, round(typical), set_aside, abnormal, notes)


def _twins(reference: Reference, moving: np.ndarray) -> list[list[str]]:
    """Groups of channels that are equal but for their units."""
    sample, alike = reference.z[:: len(reference.z) // 2000 + 1], dict[bytes, list[str]]()
    for j in np.flatnonzero(moving):
        alike.setdefault((sample[:, j].round(4) + 0.0).tobytes(), []).append(reference.channels[j])
    return [names for names in alike.values() if len(names) > 1]
