import os
import pty
import subprocess
import sys

import pytest

SCRIPT = """
from monitor.cli.compiling import announce
import numba
announce()
for _ in range({}):
    numba.njit(lambda: 1)()
"""


@pytest.mark.parametrize("functions", [0, 2])
def test_a_terminal_is_told_once_if_anything_is_compiled(functions):
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", SCRIPT.format(functions)], stderr=theirs, check=True)
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert shown.count(b"Compiling") == min(functions, 1)


def test_a_log_is_not_told():
    assert (
        subprocess.run([sys.executable, "-c", SCRIPT.format(1)], capture_output=True).stderr == b""
    )
