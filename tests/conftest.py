"""What every test shares."""

import os
from pathlib import Path

import pytest

from tests.cluster.nodes import isolated

# Set before NumPy loads, so that the programs that tests start inherit it too.
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"


@pytest.fixture(scope="session")
def recordings():
    """The folder of public recordings, with skab/, tep/, smd/ and batadal/ inside."""
    if not os.environ.get("OMEGA_DATA"):
        pytest.skip("set OMEGA_DATA to the folder of public recordings")
    return Path(os.environ["OMEGA_DATA"]).resolve()


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that skips for anything but OMEGA_DATA"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return refuse_skip((yield), collector.config)


def refuse_skip(report, config):
    if config.getoption("no_skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if "OMEGA_DATA" not in reason or os.environ.get("OMEGA_DATA"):
            report.outcome, report.longrepr = "failed", f"{reason} (refused by --no-skips)"
    return report


def pytest_collection_modifyitems(config, items):
    """Leave out the tests that start Ray, except under scripts/isolate."""
    if not isolated():
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("cluster")])
        items[:] = [item for item in items if not item.get_closest_marker("cluster")]
