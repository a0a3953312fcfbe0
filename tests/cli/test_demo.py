import numpy as np

from monitor.cli.plant import CHANNELS, FAULT, REFERENCE_ROWS, Plant
from tests.servers import COMMAND, Daemon, command, free_port


def test_no_limit_on_one_sensor_could_see_the_fault():
    plant = Plant()
    healthy, faulty = plant.take(REFERENCE_ROWS + FAULT.start), plant.take(len(FAULT))
    flow = CHANNELS.index("flow")
    assert healthy[:, flow].min() <= faulty[:, flow].min()
    assert healthy[:, flow].max() >= faulty[:, flow].max()
    np.testing.assert_allclose(faulty.std(0), healthy.std(0), rtol=0.15)
    assert np.corrcoef(healthy[:, :2].T)[0, 1] > 0.98
    assert abs(np.corrcoef(faulty[:, :2].T)[0, 1]) < 0.2


def test_it_catches_the_fault_and_names_the_sensor(tmp_path):
    port = free_port()
    with Daemon([*COMMAND, "demo", "--listen", f"127.0.0.1:{port}"], port, tmp_path) as demo:
        (alert,) = demo.wait_for(demo.alerts)
    assert (alert["channels"][0], alert["row"] in FAULT) == ("flow", True)
    assert demo.process.returncode == 0
    assert "ALERT firing, anomaly" in demo.log
    assert "rows into the fault; sensors: flow" in demo.log


def test_a_duration_ends_it_with_a_summary():
    result = command("demo", "--listen", "127.0.0.1:0", "--duration", "1s")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Summary: " in result.stdout
