"""Refusing an import whose time the store would count twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain, product

from stallscope.common.errors import StallscopeError
from stallscope.store.store import Store

_STEP_NS = 10**9

# A run's first and last times under each offset that its clock had.
Spans = dict[int, tuple[int, int]]


def widen(spans: Spans, offset: int, first: int, last: int) -> None:
    before = spans.get(offset, (first, last))
    spans[offset] = min(before[0], first), max(before[1], last)


def refuse_overlap(store: Store, arriving: Mapping[tuple[str, int], Spans]) -> None:
    """`arriving` is by host and run."""
    listing = """SELECT host, run, clock_offset_ns, toUnixTimestamp64Nano(first) AS first_ns,
        toUnixTimestamp64Nano(last) AS last_ns FROM clocks WHERE host IN {hosts:Array(String)}"""
    stored: defaultdict[str, dict[int, Spans]] = defaultdict(dict)
    for row in store.query(listing, {"hosts": {host for host, _ in arriving}}):
        spans = stored[row["host"]].setdefault(row["run"], {})
        widen(spans, row["clock_offset_ns"], row["first_ns"], row["last_ns"])
    imported: defaultdict[str, dict[int, Spans]] = defaultdict(dict)
    for (host, run), spans in arriving.items():
        imported[host][run] = spans
    for (host, run), spans in arriving.items():
        before = stored[host]
        for other, its_spans in chain(before.items(), imported[host].items()):
            # Runs that were streamed may overlap already, and completing one makes nothing worse.
            if other == run or _overlap(before.get(run, {}), before.get(other, {})):
                continue
            if found := _overlap(spans, its_spans):
                where = "in the store" if other in before else "in this import"
                raise StallscopeError(
                    f"Another run of the host {host} {where} covers {' to '.join(map(_utc, found))} UTC too, "
                    "so nothing was imported",
                    "Import each by itself, and give one another --host, or a text trace another --start",
                )


def _overlap(one: Spans, other: Spans) -> tuple[int, int] | None:
    # Once a clock has stepped, equal times mean the same moment only under the same offset.
    stepped = _differ(one) or _differ(other)
    for (offset, (first, last)), (its_offset, (its_first, its_last)) in product(one.items(), other.items()):
        if first < its_last and its_first < last and not (stepped and _differ((offset, its_offset))):
            return max(first, its_first), min(last, its_last)
    return None


def _differ(offsets: Iterable[int]) -> bool:
    ordered = sorted(offsets)
    return bool(ordered) and ordered[-1] - ordered[0] > _STEP_NS


def _utc(ns: int) -> str:
    return f"{datetime.fromtimestamp(ns // 10**9, UTC):%Y-%m-%d %H:%M:%S}"
