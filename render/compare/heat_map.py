"""Hosts by time, coloured by the share that was stolen, in one HTML file that needs no network."""

import html
from collections import defaultdict
from datetime import datetime, timedelta, tzinfo
from functools import cache

from stallscope.analysis.compare.result import Comparison, Step
from stallscope.common import units
from stallscope.common.text import counted, plain
from stallscope.render.compare.tables import finding_lines, mark, platform_lines, top_thief
from stallscope.render.html import filled_page
from stallscope.render.page import Page, Row, span


def write(page: Page, result: Comparison) -> None:
    covered = result.range
    labels, cells = _grid(result.series or [], result.zone)
    hosts = [
        {"name": plain(row["host"]), "cells": [cells[row["host"]].get(step) for step in range(len(labels))]}
        for row in result.hosts
    ]
    baseline = f"; baseline {span(covered['baseline'])}" if covered["baseline"] else ""
    parts = {
        "range": _text(f"{counted(covered['hosts'], 'host')}, {span(covered)}{baseline}"),
        "findings": _items([*finding_lines(result), *platform_lines(result)]),
        "warnings": _items(result.warnings),
        "rows": "\n".join(map(_row, result.hosts)),
    }
    page.stream.write(filled_page(__package__, "heat_map", {"times": labels, "hosts": hosts}, **parts))


def _grid(series: list[Step], zone: tzinfo) -> tuple[list[str], dict[str, dict[int, float]]]:
    """Each step's start, and each host's shares by step."""
    cells: dict[str, dict[int, float]] = defaultdict(dict)
    if not series:
        return [], cells
    moment = cache(datetime.fromisoformat)
    first = min(moment(row["time"]) for row in series)
    length = timedelta(microseconds=series[0]["duration_ns"] / 1000)
    for row in series:
        cells[row["host"]][round((moment(row["time"]) - first) / length)] = round(row["stolen_share"], 4)
    steps = range(1 + max(max(shares) for shares in cells.values()))
    return [units.clock((first + step * length).astimezone(zone).isoformat()) for step in steps], cells


def _row(host: Row) -> str:
    share = "-" if host["stolen_share"] is None else units.percent(host["stolen_share"])
    group = f" <small>{_text(host['group'])}</small>" if host["group"] else ""
    look = "odd" if host["flags"] else "" if host["status"] == "ok" else "unranked"
    return (
        f'<tr class="{look}"><th scope="row">{_text(host["host"])}{group}</th><td class="strip"></td>'
        f'<td class="number">{_text(share)}</td><td>{_text(top_thief(host) or "-")}</td>'
        f"<td>{_text(mark(host))}</td></tr>"
    )


def _items(lines: list[str]) -> str:
    return "".join(f"<li>{_text(line)}</li>" for line in lines)


def _text(text: str) -> str:
    # ASCII, so that the file is right whatever the encoding of standard output.
    return html.escape(plain(text)).encode("ascii", "xmlcharrefreplace").decode()
