"""The tutorial's commands, as they are written, on free ports."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from tests.plants import CHANNELS, DAY, pump
from tests.servers import free_port, program, request
from tests.sinks.receivers import alertmanager, webhook

TUTORIAL = Path(__file__).resolve().parents[1] / "docs/tutorial.md"


def write_exports(folder):
    x = pump(4 * DAY)
    x[3600:3800, 2] += 0.3
    x[-200:, 1] -= 2
    times = np.datetime64("2026-12-01", "ms") + np.arange(len(x)) * np.timedelta64(1, "m")
    table = pl.DataFrame(x, schema=list(CHANNELS)).insert_column(0, pl.Series("time", times))
    table[: 3 * DAY].write_csv(folder / "pump.csv")
    table[3 * DAY :].write_csv(folder / "today.csv")


def test_a_csv_becomes_a_report_and_then_an_alert_in_alertmanager(tmp_path):
    program("curl")
    write_exports(tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    with webhook() as pager, alertmanager(tmp_path, pager) as am, contextlib.ExitStack() as stack:
        text = TUTORIAL.read_text().replace("9093", str(am.port))
        text = text.replace(":19731", f":{free_port()}")

        def shell(commands):
            """Run a block in a process group of its own, which lasts until the test ends."""
            with (tmp_path / "out").open("w") as out:
                process = subprocess.Popen(
                    ["sh", "-ec", commands],
                    cwd=tmp_path, env=environment, stdout=out, stderr=out, start_new_session=True,
                )  # fmt: skip
            stack.callback(end, process.pid)
            status, output = process.wait(200), (tmp_path / "out").read_text()
            assert status == 0, output
            return output

        scan, *steps, ask = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
        assert "1 incident" in shell(scan)
        assert "pressure is" in (tmp_path / "pump.html").read_text()
        outputs = [shell(step) for step in steps]
        assert json.loads(outputs[-1])["accepted"] == DAY
        (alert,) = am.wait_for(lambda: json.loads(shell(ask)))
        assert alert["annotations"]["summary"].startswith("flow is 5% below")
        assert request(alert["generatorURL"]).status == 200


def end(group):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
