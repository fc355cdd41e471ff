"""Shell completion. The shell's script calls stallscope again, with a variable saying what it wants."""

from __future__ import annotations

import io
from contextlib import redirect_stdout
from typing import Any

import typer
from typer.completion import shell_complete
from typer.core import TyperCommand, TyperGroup

from stallscope.cli import catalog
from stallscope.cli.invoke import configurable_command

# As a file on zsh's path it is run at the first Tab, which it must answer too.
_WHEN_AUTOLOADED = '\nif [[ $funcstack[1] == _stallscope ]]; then _stallscope_completion "$@"; fi'


class _Commands(TyperGroup):
    """Lists the commands by their names and lines alone: building them all would take a second."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in self.commands:
            self.commands[args[0]] = configurable_command(args[0], read_file=False)
        return super().resolve_command(ctx, args)


def answer(instruction: str) -> int:
    """As in `source_bash` or `complete_zsh`."""
    typer.main.get_install_completion_arguments()  # which makes the shells known
    lines = {name: line for group in catalog.groups().values() for name, line in group.items()}
    commands = _Commands(commands={name: TyperCommand(name, help=line) for name, line in lines.items()})
    return shell_complete(commands, {}, "stallscope", catalog.COMPLETION_VARIABLE, instruction)


def script(shell: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        answer(f"source_{shell}")
    return printed.getvalue().strip() + _WHEN_AUTOLOADED * (shell == "zsh")
