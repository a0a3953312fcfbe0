"""What a decoder makes of one message."""

from dataclasses import dataclass, field

import numpy as np

from monitor.feeds.source import Batch


@dataclass(slots=True)
class Decoded:
    """A record is what the sender would count: an element of an array, or a line."""

    batches: list[Batch] = field(default_factory=list)
    # For each batch, the index of the record that each of its rows came from.
    records: list[np.ndarray] = field(default_factory=list)
    # The index of each record that could not be read, and why.
    rejected: list[tuple[int, str]] = field(default_factory=list)
    # Fields that are no channel, and why.
    left_out: dict[str, str] = field(default_factory=dict)
