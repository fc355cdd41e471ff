"""Hosts or services by time, coloured by the share that was stolen. Each cell leads to `why`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import Any

from stallscope.analysis.shared.result import Question
from stallscope.common import units
from stallscope.common.text import plain
from stallscope.render.page import Row
from stallscope.schemas.waits import OF_ELAPSED

STYLE, SCRIPT = "heat_map/heat_map.css", "heat_map/heat_map.js"


@dataclass(frozen=True)
class Strip:
    name: str
    stolen_share: float | None
    remark: str
    opens: Question  # from its name
    explains: Question  # from a cell, once that has added its time and its workload
    look: str = ""
    aside: str = ""


def context(
    strips: Sequence[Strip], steps: Sequence[Row], key: str, zone: tzinfo, dims: bool = False
) -> dict[str, Any]:
    """`key` is the field of a step that has its strip's name. With `dims`, a share of little time is pale."""
    edges, cells = _grid(steps, key, zone, dims)
    rows = [
        {
            "name": plain(strip.name),
            "options": strip.explains.options,
            "cells": [cells[strip.name].get(step) for step in range(len(edges) - 1)],
        }
        for strip in strips
    ]
    return {"strips": strips, "heat": {"edges": edges, "rows": rows}}


def workload_of(asked: Question) -> str:
    return ", ".join(asked.thread_names()) or "all threads"


def _grid(
    steps: Sequence[Row], key: str, zone: tzinfo, dims: bool
) -> tuple[list[str], Mapping[str, dict[int, list[Any]]]]:
    cells: dict[str, dict[int, list[Any]]] = defaultdict(dict)
    if not steps:
        return [], cells
    moment = cache(datetime.fromisoformat)
    first = min(moment(row["time"]) for row in steps)
    length = timedelta(microseconds=steps[0]["duration_ns"] / 1000)
    for row in steps:
        share, stall = row["stolen_share"], row.get("worst_stall_ns")
        cells[row[key]][round((moment(row["time"]) - first) / length)] = [
            share and round(share, 4),
            row["workload"],
            units.duration(stall) if stall else 0,
            int(dims and (share or 0) * row["runnable_ns"] < OF_ELAPSED * row["duration_ns"]),
        ]
    count = 1 + max(max(each) for each in cells.values())
    return [(first + step * length).astimezone(zone).isoformat() for step in range(count + 1)], cells
