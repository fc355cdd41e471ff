"""Puts the time of given waits and runs down to whoever held their CPU."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from stallscope.analysis.shared.holders import NONE, Edges, Holders, cpu_holders
from stallscope.analysis.shared.impostors import KERNEL_NAMES, KSOFTIRQD
from stallscope.analysis.shared.relations import is_own
from stallscope.analysis.shared.result import Row
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.detail import MOST_ROWS, Detail, Run, Span
from stallscope.analysis.why.queries import SQL


class CpuSpan(NamedTuple):
    """A part of a wait or of a run. Its span's key is its CPU."""

    span: Span
    piece: Row


class CpuHolders:
    def __init__(self, detail: Detail, parts: Sequence[CpuSpan]) -> None:
        waits = [part.span for part in parts if part.piece["state"] == "wait"]
        self._scope = detail.scope
        self._runs, self._known = detail.load(SQL.runs, waits), detail.load(SQL.known_cpus, waits)
        self._interrupts = detail.load(SQL.interrupts, (part.span for part in parts))
        names = {part.piece["comm"] for part in parts if part.piece["state"] == "wait"}
        rows = self._scope.query(SQL.families, names=names, most=MOST_ROWS) if names else []
        self._families = {(row["host"], row["run"], row["pid"]): row["family"] for row in rows}
        self._holders = cache(self._holders_of)

    def shares(self, part: CpuSpan) -> Counter[Blame]:
        """They sum to the part's length."""
        length, shares = part.span.end - part.span.start, Counter[Blame]()
        if part.piece["state"] == "wait":
            for ns, known, run, interrupt in self._held(part.span):
                shares[self._thief(part.piece, run, interrupt) if known else blame.UNKNOWN] += ns
            shares[blame.UNKNOWN] += length - shares.total()
            return +shares
        # The thread's own figure is the limit: a softirq in ksoftirqd has a row, but is that thread's run.
        for ns, _, _, interrupt in self._held(part.span):
            if interrupt:
                left = part.piece["irq_ns"] - shares.total()
                shares[Blame(interrupt["kind"], interrupt["name"])] += min(ns, left)
        shares[blame.RUNNING] += length - shares.total()
        return +shares

    def _thief(self, victim: Row, run: Row | None, interrupt: Row | None) -> Blame:
        if interrupt:
            return Blame(interrupt["kind"], interrupt["name"])
        if not run:
            return blame.WAKEUP if self._runs.complete else blame.UNKNOWN
        selected = self._scope.selection.filters_threads and bool(run["selected"])
        related = self._root(run) == self._root(victim)
        own = is_own(0 != run["pid"] == victim["pid"], run["comm"] == victim["comm"], related, selected)
        host = run["host"] if self._is_kernel(run, *KERNEL_NAMES) else None
        ids = run["pid"] or None, run["tid"]
        return Blame("task", run["comm"], run["cgroup"] or None, own, *ids, host, host=run["host"])

    def _root(self, row: Row) -> int:
        """The process that a worker was forked from, or else its own."""
        return int(self._families.get((row["host"], row["run"], row["pid"])) or row["pid"] or -row["tid"])

    def _is_kernel(self, run: Row, *names: str) -> bool:
        return run["comm"].startswith(names) and blame.thread_of(run) not in self._scope.bound["impostors"]

    def _held(self, span: Span) -> Iterator[tuple[int, bool, Row | None, Row | None]]:
        """What ksoftirqd took is named after the softirq that it was in."""
        found, runs, interrupts = self._holders(span.run, span.key)
        first, last = np.searchsorted(found.end, span.start, "right"), np.searchsorted(found.start, span.end)
        columns = (each[first:last].tolist() for each in found)
        for start, end, known, run, *handlers in zip(*columns, strict=True):
            ns, handler = min(end, span.end) - max(start, span.start), max(handlers)
            interrupt = None if handler == NONE else interrupts[handler]
            yield ns, known, None if run == NONE else runs[run], interrupt

    def _holders_of(self, run: Run, cpu: int | str) -> tuple[Holders, list[Row], list[Row]]:
        known, runs, interrupts = (each.of(run, cpu) for each in (self._known, self._runs, self._interrupts))
        soft = np.flatnonzero([row["kind"] == "softirq" for row in interrupts])
        ksoftirqd = np.flatnonzero([self._is_kernel(row, KSOFTIRQD) for row in runs])
        return cpu_holders(_edges(known), _edges(runs), _edges(interrupts), soft, ksoftirqd), runs, interrupts


def _edges(rows: list[Row]) -> Edges:
    start, end = (np.array([row[edge] for row in rows], np.int64) for edge in ("start", "end"))
    return start, end
