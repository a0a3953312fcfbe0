"""The monitor, its variants and its peers, each as a function from a recording to verdicts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from river import anomaly

import monitor
from monitor.engine.settings import DEFAULT_DETECTORS, DETECTORS

from .recordings import Recording

# The peers set no limit of their own, so each alarms above this quantile of held-out scores.
PEER_QUANTILE = 0.99


@dataclass(frozen=True)
class Verdicts:
    score: np.ndarray
    alarm: np.ndarray
    # Each alert's row, and the column that it blames first, if any. Peers blame none.
    blamed: list[tuple[int, int | None]] | None = None


Method = Callable[[Recording], Verdicts]


def ours(recording: Recording, detectors: list[str] | None = None) -> Verdicts:
    names = [str(column) for column in range(recording.feed.shape[1])]
    fitted = monitor.Monitor(detectors=detectors).fit(recording.reference, channels=names)
    result = fitted.process(recording.feed)
    blamed = [
        (event.row, int(event.channels[0]) if event.channels else None)
        for event in result.events
        if event.state == "firing"
    ]
    return Verdicts(result.score, result.alarm, blamed)


def peer(recording: Recording, statistics: Callable[..., np.ndarray]) -> Verdicts:
    """Learn from most of the reference, and set a limit for each statistic on the rest."""
    learned, held_out = np.split(recording.reference, [int(0.75 * len(recording.reference))])
    found = statistics(learned, np.vstack([held_out, recording.feed]))
    normal, judged = np.split(found, [len(held_out)])
    score = (judged / np.quantile(normal, PEER_QUANTILE, axis=0)).max(1)
    return Verdicts(score, score > 1)


def plain_pca(reference: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The textbook pair, T² and Q, on the components that hold 90% of the z-scores' variance."""
    scale = np.where(np.ptp(reference, axis=0), reference.std(0), 1)
    reference, x = reference / scale, x / scale
    variances = monitor.PCA(reference.shape[1]).fit(reference).eigenvalues
    count = int(np.searchsorted(variances.cumsum(), 0.9 * variances.sum())) + 1
    model = monitor.PCA(max(1, min(count, len(variances) - 1))).fit(reference)
    return np.column_stack([model.transform(x) ** 2 @ (1 / model.eigenvalues), model.score(x)])


def frozen(kind: type, reference: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A River detector that learns the reference, scaled to [0, 1], and nothing after it."""
    low, span = reference.min(0), np.ptp(reference, axis=0)

    def dicts(values: np.ndarray) -> list[dict[int, float]]:
        return [dict(enumerate(row)) for row in ((values - low) / np.where(span, span, 1)).tolist()]

    # Half-space trees remember only their last full window: make that the whole reference.
    options = {"window_size": len(reference)} if kind is anomaly.HalfSpaceTrees else {}
    detector = kind(seed=0, **options)
    for row in dicts(reference):
        detector.learn_one(row)
    return np.array([[detector.score_one(row)] for row in dicts(x)])


GROUPS: dict[str, dict[str, Method]] = {
    "default": {"omega-monitor": ours},
    "peers": {
        "plain PCA": partial(peer, statistics=plain_pca),
        "River LODA": partial(peer, statistics=partial(frozen, anomaly.LODA)),
        "River half-space trees": partial(peer, statistics=partial(frozen, anomaly.HalfSpaceTrees)),
    },
    "alone": {f"only `{name}`": partial(ours, detectors=[name]) for name in DETECTORS},
    "without": {
        f"without `{name}`": partial(ours, detectors=[d for d in DEFAULT_DETECTORS if d != name])
        for name in DEFAULT_DETECTORS
    },
    "with": {
        f"with `{name}`": partial(ours, detectors=[*DEFAULT_DETECTORS, name])
        for name in DETECTORS
        if name not in DEFAULT_DETECTORS
    },
}
