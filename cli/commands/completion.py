from __future__ import annotations

from typing import Annotated, Literal

import typer


def command(
    shell: Annotated[
        Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL", help="bash, zsh or fish.")
    ],
) -> None:
    """To try it in bash or zsh: source <(stallscope completion bash)"""
    from stallscope.cli.completion import script

    print(script(shell))
