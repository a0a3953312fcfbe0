"""The rules for one value, one time and one name, which files and payloads share."""

import math

import pytest

from monitor.errors import InputError
from monitor.feeds.names import Names
from monitor.feeds.reading import ReadSettings
from monitor.feeds.times import Clock
from monitor.feeds.values import is_good, parse_value

PLAIN = ReadSettings()
T = 1_799_136_000 * 10**9


def test_values():
    cells = [3, 2.5, True, " 4.2 ", "1e-3", "ON", "false", "v2.1.0", "10FT101", [1]]
    assert [parse_value(c, PLAIN) for c in cells] == [3, 2.5, 1, 4.2, 0.001, 1, 0, None, None, None]
    settings = ReadSettings(missing=(-9999, "OVR"))
    for cell in (None, "", "unavailable", "NaN", math.inf, 10**400, "-9999.0", -9999, "OVR"):
        assert math.isnan(parse_value(cell, settings)), cell


def test_flags():
    assert all(is_good(flag, PLAIN) for flag in (True, "Good", "OK (0x0)", 192, None))
    assert not any(is_good(flag, PLAIN) for flag in (False, "Bad (0x80000000)", "Uncertain", 24))
    assert [is_good(flag, ReadSettings(good=(0,))) for flag in (0.0, "0", 192)] == [1, 1, 0]


def test_times():
    clock = Clock(ReadSettings(timezone="Europe/Berlin"))
    cells = [T // 10**9, T / 10**9, T // 10**6, str(T), "2027-01-05T09:00:00", "2027-01-05T08:00Z"]
    assert {clock.parse(cell) for cell in cells} == {T}
    for cell in ("soon", "", None, True, -1, 1e30, math.nan, "2027-13-01", "2027-01-05 25:00"):
        with pytest.raises(InputError, match="not a time"):
            clock.parse(cell)


def test_names():
    names = Names(
        ReadSettings(pattern="{site}/{pump}_{channel}.PV", rename={"FT": "flow"}, ignore=("x*",))
    )
    assert names.place("north/P07_FT.PV") == ("north/P07", "flow")
    assert (names.place("north/P07_X1.PV"), names.why_not("north/P07_X1.PV")) == (None, "ignored")
    names = Names(ReadSettings(channels=("flow [m3/h]", "t?"), rename={"FT.PV": "t1"}))
    found = [names.place(name) for name in ("Flow  [m3/h]", "FT.PV", "t10")]
    assert found == [("", "Flow [m3/h]"), ("", "t1"), None]


def test_bad_settings():
    with pytest.raises(InputError, match="did you mean 'Europe/Berlin'"):
        ReadSettings(timezone="Europe/Berln")
    with pytest.raises(InputError, match=r"needs \{channel\}"):
        ReadSettings(pattern="{stream}.PV")
