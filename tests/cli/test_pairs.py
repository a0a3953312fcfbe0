import numpy as np

from monitor.cli.main import main


def test_a_nonlinear_coupling_comes_first_and_is_marked(tmp_path, capsys):
    rng = np.random.default_rng(0)
    speed = rng.uniform(-1, 1, 600)
    columns = [speed, rng.normal(size=600), speed**2 + rng.normal(0, 0.05, 600), np.ones(600)]
    path = tmp_path / "fan.csv"
    np.savetxt(
        path, np.c_[*columns], delimiter=",", header="speed,noise,[red]power,on", comments=""
    )
    assert main(["pairs", str(path)]) == 0
    shown = capsys.readouterr().out
    assert "1 of 3 pairs coupled" in shown
    assert "left out: on" in shown
    first = shown.split("─\n")[1].splitlines()[0].split()
    assert first[:2] + first[-1:] == ["speed", "[red]power", "nonlinear"]
    assert float(first[3]) == round(np.corrcoef(speed, columns[2])[0, 1], 2)


def test_one_channel_is_bad_input(tmp_path, capsys):
    path = tmp_path / "one.csv"
    path.write_text("a\n" + "1.5\n2.5\n" * 50)
    assert main(["pairs", str(path)]) == 2
    assert "one.csv" in capsys.readouterr().err
