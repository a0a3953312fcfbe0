"""The Prometheus metrics, built at each scrape from immutable snapshots."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import Metric
from prometheus_client.registry import Collector

from monitor.service import delivery
from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.stream import Stream
from monitor.stream.durations import SECOND
from monitor.stream.outputs import KINDS, StreamStatus

STATES = ("learning", "watching", "paused", "stale", "failed")
MAX_PAIRS = 10
MAX_BLAMED = 4
# With its source's two, a stream has at most 40 series. Pairs come last, and give way.
MAX_SERIES = 38

# A name that ends in _total is a counter's, and any other a gauge's.
HELP = {
    "rows_total": "Rows taken in, those learned from included and duplicates not.",
    "anomaly_score": "The overall verdict on the latest row; 1 is the limit.",
    "anomaly_score_peak": "The highest overall verdict of the last two minutes.",
    "blame_ratio": "A channel's share of the evidence, while an alert is pending or firing.",
    "subspace_score": "How far the latest window's subspace is from the reference's, 0 to 1.",
    "detector_score": "One detector's own verdict; 1 is the limit.",
    "hsic": "Normalised HSIC of a pair of channels in the latest window, 0 to 1.",
    "alert_firing": "Whether an alert of this kind is firing.",
    "stream_state": "1 for the state that the stream is in.",
    "learning_progress_ratio": "The share of the reference collected so far.",
    "backlog_rows": "Rows accepted but not yet scored.",
    "last_data_timestamp_seconds": "When data last arrived.",
    "irregular_total": "Input that was duplicated, late or otherwise out of the ordinary.",
    "source_up": "Whether the source is connected.",
    "rejected_total": "Messages and rows that could not be read or placed.",
    "config_last_reload_successful": "Whether the latest reload of the configuration worked.",
    "state_writable": "Whether the state can be saved. While it cannot, no data is taken.",
    "state_bytes": "The size of the state on disk.",
    "worker_up": "Whether a worker in the cluster answers.",
    "worker_streams": "The streams that a worker scores.",
    "worker_lag_seconds": "The age of the oldest work that a worker has not yet answered.",
    **delivery.HELP,
}

Sample = tuple[str, dict[str, str], float]


@dataclass(frozen=True, slots=True)
class _Snapshot:
    labels: dict[str, str]
    status: StreamStatus
    queued_rows: int
    duplicates: int
    source_dead: bool
    peak: float


class Scrape(Collector):
    """Copies what it needs on the event loop; `collect` may then run on any thread."""

    def __init__(self, feeds: Iterable[Feed], fleet: Fleet) -> None:
        self._sources: list[Sample] = [
            ("config_last_reload_successful", {}, fleet.reloaded),
            ("state_writable", {}, fleet.store.problem is None),
            ("state_bytes", {}, fleet.store.size()),
            *fleet.delivery.samples(),
            *(
                (f"worker_{key}", {"worker": worker["name"]}, worker[key])
                for worker in fleet.workers.describe()
                for key in ("up", "streams", "lag_seconds")
            ),
        ]
        self._streams: list[_Snapshot] = []
        for feed in feeds:
            self._sources += _source_samples(feed)
            self._streams += [_snapshot(feed, stream) for stream in feed.streams.values()]

    def collect(self) -> Iterator[Metric]:
        families = {name: _family(name, text) for name, text in HELP.items()}
        samples = self._sources + [
            (name, stream.labels | labels, value)
            for stream in self._streams
            for name, labels, value in _stream_samples(stream)
        ]
        for name, labels, value in samples:
            # A score that is not known is left out, and never shown as zero.
            if not math.isnan(value):
                families[name].add_sample(f"omega_{name}", labels, float(value))
        return (family for family in families.values() if family.samples)


def _family(name: str, text: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"omega_{name.removesuffix('_total')}", text, kind)


def _snapshot(feed: Feed, stream: Stream) -> _Snapshot:
    dead = feed.alert is not None and not feed.split
    return _Snapshot(
        stream.labels,
        feed.status(stream),
        stream.queued_rows,
        stream.duplicates,
        dead,
        stream.peak.value,
    )


def _source_samples(feed: Feed) -> Iterator[Sample]:
    labels = {"stream": feed.name}
    yield "source_up", labels, feed.problem is None
    yield "rejected_total", labels, feed.malformed_count
    if feed.split:
        yield "alert_firing", labels | {"kind": "stale"}, feed.alert is not None


def _stream_samples(stream: _Snapshot) -> Iterator[Sample]:
    yield from (samples := list(_standing_samples(stream)))
    status = stream.status
    if not (engine := status.engine):
        return
    # Room for blame is always kept, so that no pair vanishes just when an alert begins.
    pairs = status.watched_pairs[: min(MAX_PAIRS, MAX_SERIES - MAX_BLAMED - len(samples))]
    for (a, b), hsic in zip(pairs, engine.hsic, strict=False):
        yield "hsic", {"channel_a": a, "channel_b": b}, hsic
    # At other times the shares are those of noise.
    if any(state != "quiet" for state in engine.alerts.values()):
        for at in (-engine.blame).argsort()[:MAX_BLAMED]:
            yield "blame_ratio", {"channel": status.channels[at]}, engine.blame[at]


def _standing_samples(stream: _Snapshot) -> Iterator[Sample]:
    status = stream.status
    yield "rows_total", {}, status.rows
    yield "backlog_rows", {}, stream.queued_rows + status.waiting
    yield "learning_progress_ratio", {}, status.progress
    if status.last_arrival:
        yield "last_data_timestamp_seconds", {}, status.last_arrival / SECOND
    for state in STATES:
        yield "stream_state", {"state": state}, status.state == state
    firing = {alert.kind for alert in status.firing} | ({"stale"} if stream.source_dead else set())
    for kind in KINDS:
        yield "alert_firing", {"kind": kind}, kind in firing
    for reason, count in (status.counters | {"duplicate": stream.duplicates}).items():
        yield "irregular_total", {"reason": reason}, count
    yield "anomaly_score_peak", {}, stream.peak
    if engine := status.engine:
        yield "anomaly_score", {}, engine.score
        yield "subspace_score", {}, engine.subspace
        for detector, score in engine.detectors.items():
            yield "detector_score", {"detector": detector}, score
