"""Each shell completes a line for real, with the script that `stallscope completion` prints."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from tests.tracing import STALLSCOPE

pytestmark = pytest.mark.waits

SHELLS = {
    "bash": ("bash --norc --noprofile -i", "source <(stallscope completion bash)"),
    # As the package installs it: a file on zsh's path, which is loaded at the first Tab.
    "zsh": (
        "zsh -f -i",
        "stallscope completion zsh >_stallscope; fpath+=$PWD; autoload compinit; compinit -u",
    ),
    "fish": ("fish --no-config -i", "stallscope completion fish | source"),
}


def _read_until(terminal, pattern):
    said = b""
    while not (found := re.search(pattern, said)):
        assert select.select([terminal], [], [], 60)[0], said
        said += os.read(terminal, 1 << 16)
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_a_command_an_option_a_value_and_a_subcommand_are_completed(tmp_path, shell):
    command, loading = SHELLS[shell]
    variables = {"PATH": f"{Path(STALLSCOPE).parent}:{os.defpath}", "HOME": tmp_path, "TERM": "xterm"}
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(
        ["setsid", "--ctty", *command.split()], env=variables, cwd=tmp_path, **streams
    ) as process:
        try:
            os.write(ours, f"{loading}; echo LOAD''ED\n".encode())
            _read_until(ours, b"LOADED")
            for typed, whole in (
                ("thi\t--names\tx --format js\t", "thieves --namespace x --format json"),
                ("rejected rep\t", "rejected replay"),
            ):
                # Ctrl-A goes to the line's start, so that it is printed and not run.
                os.write(ours, f"stallscope {typed} END\x01echo LI''NE \n".encode())
                assert _read_until(ours, rb"LINE stallscope (.*) END\r")[1].decode() == whole
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
