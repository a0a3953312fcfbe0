import pytest

from monitor.errors import InputError
from monitor.service.config import load
from monitor.service.references import read_references
from tests.service.pumps import pump_rows, write_csv


def references(tmp_path, name, source, pattern="'{stream}_{channel}.PV'"):
    rows = [
        {"time": row["time"], "P7_FT.PV": row["flow"], "P8_FT.PV": row["flow"] + 100}
        for row in pump_rows(0, 200)
    ]
    write_csv(tmp_path / "history.csv", rows)
    reference = f"{{file: history.csv, pattern: {pattern}, rename: {{FT: flow}}}}"
    path = tmp_path / "c.yaml"
    path.write_text(f"streams: {{{name}: {{source: {source}, reference: {reference}}}}}")
    return read_references(load(path).streams[name])


def test_a_pattern_gives_each_machine_its_own_reference(tmp_path):
    found = references(tmp_path, "pumps", "{type: http, split: pump}")
    assert found.find("p7").channels == found.find("p8").channels == ("flow",)
    assert found.find("p8").values - found.find("p7").values == pytest.approx(100)
    assert (found.find("p9"), found.rows) == (None, 200)


def test_a_file_that_names_no_machine_serves_them_all(tmp_path):
    found = references(tmp_path, "pumps", "{type: http, split: pump}", pattern="null")
    assert found.find("p9").values.shape == (200, 2)


def test_a_lone_stream_picks_its_machine_by_name(tmp_path):
    assert references(tmp_path, "p8", "{type: http}").find("").values.min() > 100
    with pytest.raises(InputError, match="no machine of this name; choose from P7, P8"):
        references(tmp_path, "fan", "{type: http}")
