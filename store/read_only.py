"""Deciding whether a user's SQL only reads the store.

ClickHouse's `readonly` setting stops writes to tables, but not INTO OUTFILE, nor functions that read
files, run programs or reach the network. So ClickHouse first parses the text and prints it back in its
canonical form: one statement, no comments, one way to quote. That form is checked word by word, and
it is what runs. (EXPLAIN AST would not do: it leaves out window definitions and APPLY.)
"""

from __future__ import annotations

import re
from itertools import pairwise

from stallscope.common.errors import UsageError
from stallscope.store.connection import Connection
from stallscope.store.errors import QueryFailed
from stallscope.store.values import select_rows

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|\w+|\S""", re.DOTALL)
_READING_STATEMENTS = {"SELECT", "WITH", "(", "SHOW", "DESCRIBE", "EXPLAIN", "EXISTS"}
_HARMLESS_TABLE_FUNCTIONS = [
    *("format", "generate_series", "generateseries", "null", "numbers", "numbers_mt"),
    *("sqlstandardvalues", "values", "view", "zeros", "zeros_mt"),
]
# Asked of the engine, so that a table function which a later ClickHouse adds is refused too.
_FORBIDDEN_FUNCTIONS = """
    SELECT lower(name) AS lowered FROM system.table_functions WHERE lowered NOT IN {harmless:Array(String)}
    UNION ALL
    SELECT lower(name) FROM system.functions
    WHERE toString(origin) != 'System' OR match(name, '^(ai|AI)[A-Z]')
       OR name IN ('file', 'catboostEvaluate', 'hasColumnInTable', 'getClientHTTPHeader')
"""
_READ_ONLY = "`stallscope sql` only reads the store"


def checked_query(connection: Connection, sql: str) -> str:
    """The query in canonical form, if it only reads."""
    canonical = _canonical(connection, sql)
    tokens = _TOKEN.findall(canonical)
    if tokens[0] not in _READING_STATEMENTS:
        raise UsageError(f"{tokens[0]} is not allowed: {_READ_ONLY}", "Use SELECT, SHOW, DESCRIBE or EXPLAIN")
    _refuse_outfile(tokens)
    listed = select_rows(connection, _FORBIDDEN_FUNCTIONS, {"harmless": _HARMLESS_TABLE_FUNCTIONS})
    forbidden = {row["lowered"] for row in listed}
    padded = ["", "", *tokens, ""]
    for index, token in enumerate(tokens):
        before, after = padded[index : index + 2], padded[index + 3]
        name = token.strip('`"')
        if name.lower() in forbidden and (after == "(" or "APPLY" in before):
            raise UsageError(f"The function {name} is not allowed: {_READ_ONLY}")
        # In the embedded engine, this database turns any table name into a file's path.
        if name == "default" and after == ".":
            raise UsageError(f"The database default is not allowed: {_READ_ONLY}")
        if token == "SETTINGS" and (tokens[0] != "SHOW" or "=" in tokens):
            raise UsageError("SETTINGS is not allowed: it could lift the limits on a query")
    if tokens[-2:-1] == ["FORMAT"]:
        raise UsageError("FORMAT is not allowed in the query", "Use --format")
    return canonical


def refuse_outfile(connection: Connection, sql: str) -> None:
    """The one write that a read-only session lets through."""
    if "outfile" in sql.lower():
        _refuse_outfile(_TOKEN.findall(_canonical(connection, sql)))


def _refuse_outfile(tokens: list[str]) -> None:
    if ("INTO", "OUTFILE") in pairwise(tokens):
        raise UsageError(f"INTO OUTFILE is not allowed: {_READ_ONLY}", "Redirect the output instead")


def _canonical(connection: Connection, sql: str) -> str:
    if not sql.strip("; \t\n"):
        raise UsageError("The query is empty", "Try: SHOW TABLES")
    try:
        (row,) = select_rows(connection, "SELECT formatQuerySingleLine({sql:String}) AS text", {"sql": sql})
    except QueryFailed as error:
        raise UsageError(error.cause) from error
    return str(row["text"])
