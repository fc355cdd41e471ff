"""Builds one command with typer, adds what every command has, and runs it."""

from __future__ import annotations

import importlib
import inspect
import keyword
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from stallscope.analysis import help_of
from stallscope.cli import catalog
from stallscope.common import config
from stallscope.common.errors import UsageError
from stallscope.common.text import nearest


def invoke(name: str, arguments: list[str]) -> int:
    if name not in catalog.names():
        raise UsageError(
            f"There is no command {name!r}", nearest(name, catalog.names()) or "See `stallscope --help`"
        )
    # Help would print the file's values as defaults, and a URL there may hold a password.
    wants_help = bool({"-h", "--help"} & set(arguments[: [*arguments, "--"].index("--")]))
    command = configurable_command(name, read_file=not wants_help)
    try:
        with command.make_context(
            f"stallscope {name}", arguments, help_option_names=["-h", "--help"], max_content_width=100
        ) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except (typer.Abort, EOFError):
        return 1
    except typer.TyperException as error:
        raise UsageError(error.format_message().rstrip("."), f"See `stallscope {name} --help`") from error
    return 0


def configurable_command(name: str, read_file: bool) -> Any:
    command = build_command(name)
    for path, leaf in _leaves(command, (name,)):
        _add_settings(leaf, path, read_file)
    return command


def build_command(name: str) -> Any:
    if name not in catalog.COMMANDS:
        from stallscope.cli.reports import report_command

        return _from_typer(name, report_command(name), help_of(name))
    stem = name.replace("-", "_") + "_" * keyword.iskeyword(name)
    defined = importlib.import_module(f"stallscope.cli.commands.{stem}").command
    more = "" if isinstance(defined, typer.Typer) else inspect.getdoc(defined) or ""
    return _from_typer(name, defined, f"{catalog.COMMANDS[name]}.\n\n{more}")


def _from_typer(name: str, defined: Any, help: str = "") -> Any:
    # No rich markup: it is slow to load, and would swallow the brackets in help texts.
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(defined, typer.Typer):
        app.add_typer(defined, name=name, help=help)
        return typer.main.get_group(app).commands[name]
    app.command(name, help=help)(defined)
    return typer.main.get_command(app)


def _leaves(command: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from _leaves(child, (*path, name))


def _options(command: Any) -> dict[str, Any]:
    """A command's options by their long flags, without the dashes."""
    flags = ((flag, option) for option in command.params for flag in reversed(option.opts))
    return {flag[2:]: option for flag, option in flags if flag.startswith("--")}


def _read_config(path: Path) -> config.File:
    settings = config.File(path)
    known = {"store"}
    for name in catalog.COMMANDS:
        if settings.shared.keys() <= known:  # building every command would slow each start
            break
        leaves = _leaves(build_command(name), ())
        known.update(key for _, leaf in leaves for key in _options(leaf) if config.is_shared(key))
    settings.refuse_unknown(catalog.names(), known)
    return settings


def _add_settings(command: Any, path: tuple[str, ...], read_file: bool) -> None:
    """Lets each option come from a variable or the configuration file."""
    options = _options(command)
    for key, option in options.items():
        option.envvar = option.envvar or config.variable(path, key)
        option.show_envvar = config.is_shared(key)

    def load(context: Any, _option: Any, named: Path | None) -> None:
        named = context.meta["config"] = named or context.meta.get("config")
        if not read_file or (file := config.find(named)) is None:
            return
        values = _read_config(file).values(path, options, getattr(command, "commands", ()))
        values |= {key: config.as_rules(values[key]) for key in values if options[key].metavar == config.RULE}
        context.default_map = {
            options[key].name: config.as_typed(value, key, file, options[key].multiple)
            for key, value in values.items()
        }

    (option,) = _from_typer("config", _config_option).params
    option.callback, option.expose_value = load, False
    command.params.append(option)


def _config_option(
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar="STALLSCOPE_CONFIG",
            is_eager=True,
            help="A TOML file of options. Default: ~/.config/stallscope/config.toml, "
            "else /etc/stallscope/config.toml.",
        ),
    ] = None,
) -> None:
    """Declares --config through typer's public interface."""
