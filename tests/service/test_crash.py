import pytest

from tests.service.crashes import crash


@pytest.mark.parametrize("transport", ["http", "mqtt"])
def test_sigkill_loses_and_doubles_nothing(tmp_path, transport):
    _, _, states = crash(tmp_path, transport, kills=4, seed=1)
    assert {state == "watching" for state in states} == {False, True}
