"""Python values into queries, and results back into Python values."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from stallscope.schemas.ddl import quoted
from stallscope.store.callers import Caller
from stallscope.store.connection import Connection
from stallscope.store.errors import engine_error

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLACEHOLDER = re.compile(
    r"""'(?:[^'\\]|\\.)*'|`[^`]*`|--[^\n]*|\{\s*(?P<name>\w+)\s*:(?P<type>[^{}]+)\}""", re.DOTALL
)
Converter = Callable[[Any], Any]


class Result(NamedTuple):
    names: list[str]
    rows: list[list[Any]]
    totals: list[Any] | None  # the row that WITH TOTALS adds


def bind(sql: str, parameters: Mapping[str, Any]) -> str:
    """Each `{name:Type}` becomes a cast of one escaped string, which is how ClickHouse reads parameters.

    A server's own binding would cap each value at 128 KiB, too little for a fleet's thread ids.
    """

    def replacement(match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0]
        value, kind = parameters[match["name"]], match["type"].strip()
        if kind == "Identifier":
            return "`" + quoted(value)[1:-1].replace("`", "\\x60") + "`"
        literal = "NULL" if value is None else quoted(value if isinstance(value, str) else _text(value))
        if kind.startswith("Map("):  # ClickHouse casts no text to a map
            literal = f"CAST({literal} AS Array(Tuple{kind.removeprefix('Map')}))"
        return f"CAST({literal} AS {kind})"

    return _PLACEHOLDER.sub(replacement, sql)


def _text(value: Any) -> str:
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, str):
        return quoted(value)
    if value is None:
        return "NULL"
    if isinstance(value, datetime):
        seconds = max(0, (value - _EPOCH) // timedelta(seconds=1))
        return f"{seconds:010}" + (f".{value.microsecond:06}" if value.microsecond else "")
    if isinstance(value, Mapping):
        return _text(list(value.items()))
    if isinstance(value, Iterable):
        # Older ClickHouse reads a time's fraction inside an array only in quotes.
        items = ",".join(f"'{_text(item)}'" if isinstance(item, datetime) else _text(item) for item in value)
        return f"({items})" if isinstance(value, tuple) else f"[{items}]"
    return str(value)


def select_rows(
    connection: Connection,
    sql: str,
    parameters: Mapping[str, Any] | None = None,
    caller: Caller | None = None,
) -> list[dict[str, Any]]:
    # At the top level a tuple is one more way to spell an array.
    arrays = set(re.findall(r"\{\s*(\w+)\s*:\s*Array", sql))
    given = {name: list(value) if name in arrays else value for name, value in (parameters or {}).items()}
    payload = connection.select(bind(sql.rstrip("; \n"), given), caller or Caller())
    names, rows, _ = parse_result(payload, datetime.fromisoformat)
    return [dict(zip(names, row, strict=True)) for row in rows]


def parse_result(payload: bytes, as_time: Converter) -> Result:
    result = json.loads(payload)
    if "exception" in result:
        raise engine_error(result["exception"])
    rows: list[list[Any]] = result["data"]
    if "totals" in result:
        rows.append(result["totals"])
    for index, column in enumerate(result["meta"]):
        if (convert := _converter(column["type"], as_time)) is not _unchanged:
            for row in rows:
                row[index] = convert(row[index])
    totals = rows.pop() if "totals" in result else None
    return Result([column["name"] for column in result["meta"]], rows, totals)


def _unchanged(value: Any) -> Any:
    return value


def _converter(kind: str, as_time: Converter) -> Converter:
    """What restores the distinctions that JSON drops: floats, times, tuples and a map's keys."""
    head, _, rest = kind.partition("(")
    name = head.split()[-1]  # a tuple's element may have a name in front
    if name.startswith("Float"):
        return float
    if name.startswith("DateTime"):
        return as_time
    if name not in ("Array", "Nullable", "LowCardinality", "SimpleAggregateFunction", "Tuple", "Map"):
        return _unchanged
    arguments = _arguments(rest[:-1])
    inner = [_converter(argument, as_time) for argument in arguments]
    if name == "Tuple":
        return lambda items: tuple(convert(item) for convert, item in zip(inner, items, strict=True))
    if name == "Map":
        as_key = int if re.match(r"U?Int", arguments[0]) else _unchanged
        return lambda items: {as_key(key): inner[1](item) for key, item in items.items()}
    element = inner[-1]
    if element is _unchanged or name in ("LowCardinality", "SimpleAggregateFunction"):
        return element
    if name == "Array":
        return lambda items: [element(item) for item in items]
    return lambda item: None if item is None else element(item)


def _arguments(text: str) -> list[str]:
    arguments, depth = [""], 0
    for piece in re.findall(r"[(),]|[^(),]+", re.sub(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`", "_", text)):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += piece
    return [argument.strip() for argument in arguments if argument.strip()]
