"""The SQL files in a package's folder `sql`.

Each is a whole statement with ClickHouse's own `{name:Type}` parameters. A parameter may also be given
other SQL: a condition that reports share, or another file as a subquery. `parts.sql` holds such pieces.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

_PARAMETER = re.compile(r"\{(\w+):(\w+)[^{}]*\}")


@dataclass(frozen=True)
class Sql:
    text: str

    def expanded(self, parameters: Mapping[str, Any]) -> str:
        """With SQL in the place of the parameters that are given as SQL. The store binds the others."""

        def replacement(found: re.Match[str]) -> str:
            if not isinstance(given := parameters.get(found[1]), Sql):
                return found[0]
            text = given.expanded(parameters)
            return f"({text})" if found[2] in ("Bool", "Identifier") and not text.isidentifier() else text

        return _PARAMETER.sub(replacement, self.text)


TRUE, FALSE = Sql("1"), Sql("0")


@cache
def query_file(package: str | None, name: str) -> Sql:
    return _without_comments(_read(package, name))


@cache
def parts_of(package: str | None) -> dict[str, Sql]:
    """Each part begins at a line `-- name: NAME`."""
    _, *found = re.split(r"^-- name: (\w+)$", _read(package, "parts"), flags=re.MULTILINE)
    return dict(zip(found[::2], map(_without_comments, found[1::2]), strict=True))


class Queries:
    """`Queries(__package__).NAME` is sql/NAME.sql."""

    def __init__(self, package: str | None) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Sql:
        return query_file(self._package, name)


def flag(holds: object) -> Sql:
    """A constant that ClickHouse folds, so that the branch not taken costs nothing."""
    return TRUE if holds else FALSE


def unless(**given: object) -> dict[str, Sql]:
    """Turns off each of these conditions whose filter is empty, so that its columns are not read."""
    return {name: TRUE for name, values in given.items() if not values}


def _read(package: str | None, name: str) -> str:
    return (files(str(package)) / "sql" / f"{name}.sql").read_text("utf-8")


def _without_comments(text: str) -> Sql:
    return Sql(re.sub(r"\s*--.*", "", text).strip())
