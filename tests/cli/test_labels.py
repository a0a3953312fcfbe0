import json

import numpy as np
import pytest

from monitor.cli.labels import Labels
from monitor.cli.main import main
from tests.service.pumps import pump_rows, write_csv


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("normal", "marked"), [(0, 1), ("", "leak"), ("Normal", "Attack")])
def test_incidents_caught_delay_and_false_alerts(tmp_path, capsys, timed, normal, marked):
    faults, labels = [range(900, 1000), range(1600, 1700)], [(50, 60), (880, 1000), (2200, 2210)]
    rows = []
    for first in range(0, 2300, 100):
        rows += pump_rows(first, 100, fault=any(first in fault for fault in faults))
    for number, row in enumerate(rows):
        row["known"] = marked if any(a <= number < b for a, b in labels) else normal
        if not timed:
            del row["time"]
    path, alerts = write_csv(tmp_path / "pump.csv", rows), tmp_path / "alerts.jsonl"
    flags = "--reference-rows=600", "--labels=known", f"--alerts={alerts}"
    assert not main(["scan", str(path), *flags])
    delay = json.loads(alerts.read_text().splitlines()[0])["row"] + 600 - 880
    out = capsys.readouterr().out
    assert "Learned 3 channels" in out
    assert "Caught 1 of 2 labelled incidents." in out
    assert f"Delay: {delay}{'s' if timed else ' rows'}." in out
    assert "False alerts (fired outside any labelled incident): 1." in out
    assert "The reference itself holds 1 labelled incident." in out


def test_runs_go_on_across_batches_and_an_early_alert_is_false():
    labels = Labels(scored=9, first_scored=0, alerts={"early": (0, 2), "late": (7, 8)})
    for cells in ("011", "10", "1", "110"):
        labels.read(np.array(list(cells)), None)
    assert labels.runs == [[1, 3], [5, 7]]
    assert labels.lines() == [
        "Caught 2 of 2 labelled incidents.",
        "Delay: 2 rows.",
        "1 of them began while an earlier alert was still firing.",
        "False alerts (fired outside any labelled incident): 1.",
    ]


def test_a_misspelt_column_is_named(tmp_path, capsys):
    path = write_csv(tmp_path / "pump.csv", pump_rows(0, 700, known=0))
    assert main(["scan", str(path), "--reference-rows=600", "--labels=knwon"]) == 2
    assert "no column 'knwon'" in capsys.readouterr().err
