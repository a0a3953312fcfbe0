"""What every test shares."""

import os
from pathlib import Path

import pytest

# Set before NumPy loads, so that the programs that tests start inherit it too.
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"


@pytest.fixture(scope="session")
def recordings():
    """The folder of public recordings, with skab/, tep/, smd/ and batadal/ inside."""
    if not os.environ.get("OMEGA_DATA"):
        pytest.skip("set OMEGA_DATA to the folder of public recordings")
    return Path(os.environ["OMEGA_DATA"]).resolve()
