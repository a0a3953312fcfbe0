"""The views in one file: for a scan, and for a result in a notebook."""

import html
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Any

import msgspec
import narwhals as nw
import numpy as np
from msgspec.json import encode

from monitor.engine import frames
from monitor.engine.result import Result
from monitor.stream.alerts import Alerts
from monitor.stream.outputs import Alert, Outputs, Verdicts
from monitor.web.document import document
from monitor.web.recorder import Recorder
from monitor.web.views import dependence

MOST_BYTES = 9_000_000
MOST_INCIDENTS = 200
_SHRINKABLE = ("history", "alerts", "dependence")


@dataclass(slots=True)
class Chapter:
    """One stream of a report, with the alerts to list. `record` is as the API would give it."""

    alerts: dict[str, Alert]
    record: dict[str, Any] = field(default_factory=dict)
    recorder: Recorder = field(default_factory=lambda: Recorder(points=1024, coarsest=None))
    scenes: dict[str, bytes] = field(default_factory=dict)

    def add(self, out: Outputs, model: Any) -> None:
        listed = [alert for alert in out.alerts if alert.id in self.alerts]
        self.scenes |= self.recorder.add(replace(out, alerts=listed), model)


def report(chapters: list[Chapter], about: dict[str, list[str]], zone: str) -> str:
    """Return the document. While it is too large, its largest part is halved."""
    streams = [c.record | {"alerts": [a.to_json() for a in c.alerts.values()]} for c in chapters]
    # Every stream's first incident comes before any stream's second.
    turns = chain.from_iterable(zip_longest(*(chapter.scenes.items() for chapter in chapters)))
    scenes = {key: msgspec.Raw(body) for key, body in filter(None, turns)}
    while True:
        for stream, chapter in zip(streams, chapters, strict=True):
            stream["history"] = chapter.recorder.history()
        traces = [t for c in chapters if (t := c.recorder.trace) and len(t.low) > 1]
        body = encode({"streams": streams, "scenes": scenes, "about": about, "zone": zone})
        if len(body) <= MOST_BYTES:
            break
        parts = {key: [s[key] for s in streams if s[key]] for key in _SHRINKABLE}
        sizes = {key: len(encode(part)) for key, part in parts.items() if part}
        sizes |= {"scenes": len(encode(scenes))} if scenes else {}
        if not traces:
            sizes.pop("history", None)
        match max(sizes, key=sizes.__getitem__, default=None):
            case "history":
                for trace in traces:
                    trace.halve()
            case "scenes":
                scenes = dict(list(scenes.items())[: len(scenes) // 2])
            case "alerts":
                for alerts in parts["alerts"]:
                    del alerts[len(alerts) // 2 :]
            case "dependence":
                holders = [stream for stream in streams if stream["dependence"]]
                for stream in holders[len(holders) // 2 :]:
                    stream["dependence"] = None
            case None:
                break
    return document(body)


def inline(result: Result) -> str:
    """Show one call's verdicts. The frame keeps the notebook and the report apart."""
    model, alerts = result.monitor, Alerts("result")
    values, (times, zone) = frames.values(result.source, model.channels), _times(result)
    windows = result.windows.row, result.windows.subspace
    out = Outputs([Verdicts(result.first_row, times, values, result.score, result.alarm, *windows)])

    def time(row: int) -> int | None:
        return None if times is None else int(times[max(0, row - result.first_row)])

    for event in result.events:
        if event.state == "firing":
            out.alerts += alerts.fire(event, 0, time(event.row), time(event.start))
        else:
            out.alerts += alerts.resolve(event.kind, event.row, time(event.row))
    latest = {alert.id: alert for alert in out.alerts}
    chapter = Chapter(dict(list(latest.items())[:MOST_INCIDENTS]))
    if model.reference:
        chapter.recorder.sample(model.channels, model.reference[0])
    chapter.add(out, model)
    chapter.record = {
        "name": "result",
        "scored": len(values),
        "incidents": len(latest),
        "channels": model.channels,
        "reference": model.report,
        "false_alarm_every": model.settings.false_alarm_every,
        "dependence": dependence(model.channels, model.watched_pairs, model.status()),
    }
    page = html.escape(report([chapter], {}, zone))
    style = "width: 100%; height: 720px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _times(result: Result) -> tuple[np.ndarray | None, str]:
    """Find the times of a frame, in its index or a column. Those without a zone count as UTC."""
    if frames.is_frame(result.source) and len(result.score):
        frame = result.to_frame()
        pandas = nw.dependencies.is_pandas_dataframe(frame)
        frame = nw.from_native(frame.reset_index(names="_") if pandas else frame, eager_only=True)
        for name, kind in frame.schema.items():
            if isinstance(kind, nw.Datetime) and not frame[name].null_count():
                return frame[name].dt.timestamp("ns").to_numpy(), kind.time_zone or "UTC"
    return None, "UTC"
