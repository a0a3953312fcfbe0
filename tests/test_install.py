"""The package as users get it: built, installed, and run away from the checkout."""

import csv
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(
    not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs git and a git checkout"
)


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(params=["wheel", "git"])
def programs(request, tmp_path):
    """The programs of a new environment, which borrows only the dependencies from this one."""
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":  # By way of the source archive, which must be complete too.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (source,) = tmp_path.glob("*.whl")
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    pip = sys.executable, "-m", "pip", "--python", venv / "bin" / "python"
    run(*pip, "install", "--no-deps", source, cwd=tmp_path)
    # Folders named in a .pth file come last, and their own .pth files (the checkout) are not read.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return venv / "bin"


def test_scan_and_demo_work_once_installed(programs, tmp_path):
    home = run(programs / "python", "-c", "import monitor; print(monitor.__file__)", cwd=tmp_path)
    assert Path(home.strip()).is_relative_to(tmp_path)

    rng = np.random.default_rng(0)
    values = rng.normal(size=(1500, 1)) + 0.1 * rng.normal(size=(1500, 3))
    values[1300:, 1] += 3
    np.savetxt(tmp_path / "pump.csv", values, delimiter=",", header="speed,flow,amps", comments="")
    arguments = "scan", "pump.csv", "--reference-rows", "1000", "--scores", "scores.csv"
    assert "flow" in run(programs / "omega-monitor", *arguments, cwd=tmp_path)
    with open(tmp_path / "scores.csv") as file:
        alarms = [row["alarm"] for row in csv.DictReader(file)]
    assert alarms[:300] == ["0"] * 300
    assert alarms[320:] == ["1"] * 180

    command = programs / "omega-monitor", "demo", "--listen", "127.0.0.1:0", "--duration", "120s"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        alert = next((line for line in demo.stdout if "ALERT" in line), "")
        demo.terminate()
        demo.communicate()
    assert "flow" in alert
    assert demo.returncode == 0
