"""The frame around the commands, driven through a made-up one."""

import os
import pkgutil
import subprocess
import sys

import pytest

from stallscope import __version__
from stallscope.cli import catalog, commands
from stallscope.cli.main import run

COMMAND = '''
from typing import Annotated
import typer
from stallscope.cli.options import StoreOption, duration_option
from stallscope.common.options import duration
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.errors import StallscopeError

def command(
    store: StoreOption = DEFAULT_STORE,
    window: Annotated[int, duration_option("Length.")] = duration("10s"),
    host: list[str] | None = None,
    nats: str = "",
    nats_ca: str = "",
    fail: str = "",
):
    """And see."""
    if fail:
        raise KeyboardInterrupt if fail == "interrupt" else StallscopeError("It broke\\x1b[2J", "Mend it")
    print(store, window // 10**9, host, nats_ca)
'''
GROUP = """
import typer
command = typer.Typer()

@command.command()
def show(days: int = 1):
    print(days)
"""


@pytest.fixture
def toml(tmp_path, monkeypatch):
    (tmp_path / "try_out.py").write_text(COMMAND)
    (tmp_path / "class_.py").write_text(GROUP)
    monkeypatch.setattr(catalog, "COMMANDS", {"try-out": "Try things out", "class": "A group"})
    monkeypatch.setattr(commands, "__path__", [str(tmp_path)])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "stallscope").mkdir()
    return tmp_path / "stallscope" / "config.toml"


def test_a_command_is_found_by_its_name(toml, capsys):
    assert run(["try-out", "--help"]) == 0
    assert "  Try things out.\n\n  And see.\n" in capsys.readouterr().out
    assert run(["tryout"]) == 2
    assert "Did you mean 'try-out'?" in capsys.readouterr().err


def test_a_flag_beats_a_variable_which_beats_the_file(toml, capsys, monkeypatch):
    toml.write_text('store = "file"\nnats_ca = "ca"\n[try-out]\nwindow = "3s"\nhost = ["a", "b"]')
    run(["try-out"])
    monkeypatch.setenv("STALLSCOPE_STORE", "variable")
    monkeypatch.setenv("STALLSCOPE_NATS_CA", "other")
    monkeypatch.setenv("STALLSCOPE_TRY_OUT_WINDOW", "4s")
    run(["try-out"])
    run(["try-out", "--store", "flag", "--window", "5s", "--host", "c"])
    expected = ["file 3 ['a', 'b'] ca", "variable 4 ['a', 'b'] other", "flag 5 ['c'] other"]
    assert capsys.readouterr().out.splitlines() == expected


def test_a_subcommand_has_its_own_table(toml, capsys):
    named = toml.with_name("other.toml")
    named.write_text("[class.show]\ndays = 7")
    assert run(["--config", str(named), "class", "show"]) == 0
    assert run(["class", "show", f"--config={named}"]) == 0
    assert capsys.readouterr().out == "7\n7\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[try-out]\nwindwo = "1s"', "key 'windwo'\nfix: Did you mean 'window'?"),
        ("[try-in]", "unknown table 'try-in'"),
        ('window = "1s"', "top-level key 'window'"),
        ('nats-cb = "x"', "top-level key 'nats-cb'"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, "nested too deeply", id="arrays"),
        pytest.param("[" + "a." * 5000 + "a]", "nested too deeply", id="tables"),
        pytest.param("#" * 1_000_001, "limit of 1,000,000 characters", id="size"),
        ("[try-out]\nwindow = 5", "'5' is not a duration"),
        ('[try-out]\nwindow = ["1s"]', "must be one plain value"),
        ("[try-out]\nwindow = 5s", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(toml, capsys, text, message):
    toml.write_text(text)
    assert run(["try-out"]) == 2
    assert message in capsys.readouterr().err


def test_a_command_with_no_broker_checks_the_top_level_too(toml, capsys):
    toml.write_text('store-x = "a"')
    assert run(["class", "show"]) == 2
    assert "top-level key 'store-x'\nfix: Did you mean 'store'?" in capsys.readouterr().err
    toml.write_text('nats-ca = "a"')
    assert run(["class", "show"]) == 0


def test_help_does_not_show_what_the_file_holds(toml, capsys):
    toml.write_text('nats = "nats://user:secret@127.0.0.1"')
    assert run(["try-out", "--config", str(toml), "--help"]) == 0
    shown = capsys.readouterr().out
    assert "[default: 10s]" in shown and "secret" not in shown


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--fail", "yes"], 1, "error: It broke\\x1b[2J\nfix: Mend it\n"),
        (["--fail", "interrupt"], 130, ""),
        (["--window", "0s"], 2, "'--window': it must be more than zero"),
        (["--nope"], 2, "No such option: --nope"),
        (["--config", "/nonexistent.toml"], 2, "Cannot read /nonexistent.toml"),
    ],
)
def test_failures(toml, capsys, arguments, status, message):
    assert run(["try-out", *arguments]) == status
    assert message in capsys.readouterr().err


def test_the_catalog_lists_every_module_of_commands():
    stems = {found.name for found in pkgutil.iter_modules(commands.__path__)}
    assert {stem.rstrip("_").replace("_", "-") for stem in stems} == set(catalog.COMMANDS)


@pytest.mark.parametrize("name", catalog.names())
def test_every_command_has_help(name, capsys):
    assert run([name, "--help"]) == 0
    assert f"Usage: stallscope {name}" in capsys.readouterr().out


def test_the_overview_imports_nothing_heavy():
    script = "import sys, stallscope.cli.main as m; m.run(['-h']); m.run(['--version']); print(*sys.modules)"
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert f"stallscope {__version__}\n" in shown
    assert not {"numpy", "rich", "typer", "clickhouse_connect"} & set(shown.splitlines()[-1].split())


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "stallscope", "--help"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--help >&-", 1, "error: Standard output is closed\n"),
        ("migrate --dry-run --store none >&- <&-", 1, "error: Standard output is closed\n"),
        ("--help >/dev/full", 1, "error: No space left on device\n"),
        ("nope 2>&-", 2, ""),
    ],
)
def test_a_stream_that_takes_nothing_gives_no_traceback(line, status, message, tmp_path):
    shell = ["sh", "-c", f'"$0" -m stallscope {line}', sys.executable]
    done = subprocess.run(shell, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", message)
