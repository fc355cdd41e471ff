"""Where options come from besides the command line: variables and a TOML file."""

from __future__ import annotations

import os
import shlex
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from stallscope.common.errors import UsageError
from stallscope.common.text import nearest

SYSTEM_FILE = Path("/etc/stallscope/config.toml")
MAX_CHARACTERS = 1_000_000
RULE = "RULE"  # the metavar of an option that is typed as words KEY=VALUE, and in the file may be a table


def is_shared(key: str) -> bool:
    """Whether an option has one value for all commands: the store's, the broker's, and --inspect."""
    return key.partition("-")[0] in ("store", "nats", "inspect")


def variable(command: tuple[str, ...], key: str) -> str:
    words = ("stallscope", key) if is_shared(key) else ("stallscope", *command, key)
    return "_".join(words).replace("-", "_").upper()


def find(named: Path | None) -> Path | None:
    if named is not None:
        return named
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    # The system's file may be private to the daemons, which must not stop a user's report.
    candidates = (Path(home, "stallscope", "config.toml"), SYSTEM_FILE)
    return next((path for path in candidates if os.access(path, os.R_OK)), None)


class File:
    """Shared settings at the top, then one table for each command."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
            if len(text) > MAX_CHARACTERS:
                raise UsageError(
                    f"{path} is over the limit of {MAX_CHARACTERS:,} characters", "Check --config"
                )
            content = _dashed(tomllib.loads(text))
        except RecursionError:
            raise UsageError(
                f"{path} is nested too deeply", "No option takes more than a plain list"
            ) from None
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}", "Check --config") from error
        except ValueError as error:
            raise UsageError(
                f"{path} is not valid TOML: {error}", 'Quote text, as in window = "10s"'
            ) from error
        self.tables = {key: value for key, value in content.items() if isinstance(value, dict)}
        self.shared = {key: value for key, value in content.items() if key not in self.tables}
        for key in self.shared:
            if not is_shared(key):
                raise UsageError(
                    f"{path} has the unknown top-level key {key!r}",
                    "Only the store and nats settings go there; put the rest in a table such as [collect]",
                )

    def refuse_unknown(self, commands: Collection[str], shared: Collection[str]) -> None:
        self._refuse_unknown(self.tables, commands, "table")
        self._refuse_unknown(self.shared, shared, "top-level key")

    def values(
        self, command: tuple[str, ...], options: Collection[str], subcommands: Collection[str]
    ) -> dict[str, Any]:
        table: Any = self.tables
        for name in command:
            table = table.get(name, {})
            if not isinstance(table, dict):
                raise UsageError(f"{name} in {self.path} must be a table", f"Write [{'.'.join(command)}]")
        self._refuse_unknown(table, [*options, *subcommands], f"[{'.'.join(command)}] key")
        return {key: value for key, value in {**self.shared, **table}.items() if key in options}

    def _refuse_unknown(self, keys: Iterable[str], known: Collection[str], what: str) -> None:
        for key in keys:
            if key not in known:
                fix = nearest(key, known) or f"Use one of: {', '.join(sorted(known))}"
                raise UsageError(f"{self.path} has the unknown {what} {key!r}", fix)


def as_typed(value: Any, key: str, path: Path, repeatable: bool) -> str | list[str]:
    """A value as it would be typed, so that the file is checked exactly as the command line is."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items) or (items is value and not repeatable):
        wanted = "a list of plain values" if repeatable else "one plain value"
        raise UsageError(f"{key} in {path} must be {wanted}", "Write it as you would after the flag")
    words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    return words if repeatable else words[0]


def as_rules(value: Any) -> list[Any]:
    """Each table as it would be typed. A list repeats its key, and a table gives label=NAME=VALUE."""

    def words(key: str, item: Any) -> list[str]:
        if isinstance(item, dict):
            return [word for name, each in item.items() for word in words(f"{key}{name}=", each)]
        if isinstance(item, list):
            return [word for each in item or [""] for word in words(key, each)]
        return [key + (str(item).lower() if isinstance(item, bool) else str(item))]

    rules = value if isinstance(value, list) else [value]
    return [shlex.join(words("", rule)) if isinstance(rule, dict) else rule for rule in rules]


def _dashed(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.replace("_", "-"): _dashed(value) if isinstance(value, dict) and key != "label" else value
        for key, value in table.items()
    }


def configured(command: str, key: str, named: Path | None = None) -> str | None:
    """What the variable or the file gives a command's option, for a caller that is not that command."""
    if given := os.environ.get(variable((command,), key)):
        return given
    if path := find(named or (Path(text) if (text := os.environ.get("STALLSCOPE_CONFIG")) else None)):
        file = File(path)
        value = {**file.shared, **file.tables.get(command, {})}.get(key)
        return None if value is None else str(value)
    return None


def configured_store() -> str | None:
    return configured("", "store")
