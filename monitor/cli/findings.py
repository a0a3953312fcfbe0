"""What a scan tells its user: what it read, how good the reference is, and the incidents."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from monitor.cli.backtest import Trial
from monitor.cli.display import count, show_section, show_table
from monitor.stream.durations import SECOND, format_duration
from monitor.stream.outputs import Alert, StreamStatus

_IRREGULAR = {
    "outages": "outages, which no window spans",
    "out_of_order": "out of order",
    "late": "later than --lateness allows",
    "repeated": "with the time of an earlier reading",
    "wild_time": "with a wild time, given the time before",
}
_LISTED = 5


def show_findings(understood: Mapping[str, list[str]], trials: Iterable[Trial], zone: str) -> None:
    for title, lines in understood.items():
        show_section(title, lines)
    for trial in trials:
        if trial.failure:
            show_section(f"{trial.runner.name}: not scanned", [trial.failure])
            continue
        status = trial.runner.status()
        verdict = count(trial.incidents, "incident") if trial.incidents else "no incidents"
        share = f", {trial.in_alarm / trial.scored:.1%} of them in alarm" if trial.in_alarm else ""
        show_section(
            f"{trial.runner.name}: {verdict} in {count(trial.scored, 'row')}{share}",
            [*_reference(status), *irregular(status), *trial.notices],
        )
        if trial.alerts:
            _show_incidents(trial, status, zone)
        if trial.labels:
            show_section("Against the labels", trial.labels.lines())


def _reference(status: StreamStatus) -> Iterator[str]:
    report, budget = status.report, status.false_alarm_every
    assert report is not None and budget is not None
    apart = f", {format_duration(status.interval)} apart" if status.interval else ""
    yield (
        f"Learned {count(len(status.channels), 'channel')} from {report.rows:,} rows{apart} "
        f"(worth about {report.effective_rows:,} independent ones)."
    )
    time = f" ({format_duration(int(budget * status.interval))})" if status.interval else ""
    yield f"Budget: one false alert in {budget:,.0f} rows{time}."
    if report.set_aside:
        yield f"Set aside: {_some([f'{name} ({why})' for name, why in report.set_aside.items()])}."
    if report.abnormal:
        stretches = _some([f"{first:,} to {end - 1:,}" for first, end in report.abnormal])
        yield f"Not learned, because they look abnormal: reference rows {stretches}."
    yield from report.notes


def irregular(status: StreamStatus) -> Iterator[str]:
    counts = [(status.counters[name], text) for name, text in _IRREGULAR.items()]
    if found := [f"{text}: {number:,}" for number, text in counts if number]:
        yield f"Irregular input: {'; '.join(found)}."


def _show_incidents(trial: Trial, status: StreamStatus, zone: str) -> None:
    timed = status.last_time is not None
    show_table(
        [f"fired ({zone})" if timed else "fired at row", "lasted", "kind", "what happened"],
        (_incident(alert, status, trial.scored, ZoneInfo(zone)) for alert in trial.alerts.values()),
        numbers=range(int(timed), 2),
    )
    if unlisted := trial.incidents - len(trial.alerts):
        show_section(f"{unlisted:,} more are not listed; --alerts writes them all.", [])


def _incident(alert: Alert, status: StreamStatus, rows: int, zone: ZoneInfo) -> list[str]:
    end = status.last_time if alert.ended_at is None else alert.ended_at
    if alert.started_at is None or end is None:
        fired, lasted = f"{alert.row:,}", count((alert.end_row or rows) - alert.row, "row")
    else:
        fired = f"{datetime.fromtimestamp(alert.started_at // SECOND, zone):%Y-%m-%d %H:%M:%S}"
        lasted = format_duration(max(0, end - alert.started_at))
    blamed = _some([f"{blame.channel} {blame.share:.0%}" for blame in alert.blame])
    return [
        fired,
        f"{lasted}\nto the end" if alert.state == "firing" else lasted,
        alert.kind,
        f"{alert.summary}\nblame: {blamed}" if len(alert.blame) > 1 else alert.summary,
    ]


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more
