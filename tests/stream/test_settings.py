import pytest

from monitor.errors import InputError
from monitor.stream.durations import DAY, HOUR, SECOND, format_duration, parse_duration
from monitor.stream.settings import ReferenceSettings, StreamSettings

REFERENCE = ReferenceSettings(rows=400)


@pytest.mark.parametrize(
    ("text", "length", "shown"),
    [
        ("30d", 30 * DAY, "30d"),
        ("1h30m", 5400 * SECOND, "1h 30m"),
        ("0.1s", SECOND // 10, "100ms"),
        ("2 weeks", 14 * DAY, "14d"),
        ("1d 5s", DAY + 5 * SECOND, "1d"),
    ],
)
def test_durations(text, length, shown):
    assert (parse_duration(text), format_duration(length)) == (length, shown)


@pytest.mark.parametrize("text", ["", "10", "1M", "-1s", "1 fortnight", "1e3s", "999y"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(InputError, match=repr(text)):
        parse_duration(text)


@pytest.mark.parametrize(
    ("budget", "interval", "rows"),
    [
        (None, None, 100_000),
        (None, HOUR, 100_000),
        (None, SECOND, 2_592_000),
        ("30d", HOUR, 720),
        (5000, SECOND, 5000),
    ],
)
def test_the_budget_in_rows(budget, interval, rows):
    settings = StreamSettings(reference=REFERENCE, false_alarm_every=budget)
    assert settings.for_engine(interval).false_alarm_every == rows


def test_settings_reach_the_engine():
    engine = StreamSettings(reference=REFERENCE, for_="1m", window=32).for_engine(25 * SECOND)
    assert (engine.for_rows, engine.window) == (3, 32)


@pytest.mark.parametrize("bad", [{"interval": "0s"}, {"lateness": "soon"}, {"window": 1}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        StreamSettings(reference=REFERENCE, **bad)


def test_a_shared_budget_is_divided_once_even_through_a_saved_model():
    settings = StreamSettings(reference=ReferenceSettings(rows=500), budget_shared_by=20)
    assert settings.for_engine(None).false_alarm_every == 2_000_000
    saved = {"false_alarm_every": 2_000_000}
    assert settings.for_engine(None, saved).false_alarm_every == 2_000_000
