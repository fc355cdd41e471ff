import pytest

from stallscope.cli.main import run
from tests.analysis.synthetic import stored


def test_an_empty_store_says_how_to_fill_it(tmp_path, capsys):
    with stored(tmp_path, []) as store:
        location = store.location
    assert run(["thieves", "--store", location]) == 1
    assert capsys.readouterr().err.startswith("error: The store has no data\nfix: Trace this host")


@pytest.mark.parametrize("command", [["hosts"], ["irqs"], ["sql", "SELECT 1"]])
def test_a_report_never_makes_a_store(tmp_path, capsys, command):
    assert run([*command, "--store", str(tmp_path / "absent")]) == 1
    assert "absent" in capsys.readouterr().err
    assert not (tmp_path / "absent").exists()
