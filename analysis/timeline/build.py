"""Reads a selection's timeline from the store."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.impostors import with_impostors
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.shared.sources import Needs
from stallscope.analysis.timeline import reading
from stallscope.analysis.timeline.hosts import host_timeline, keep_longest_waiters
from stallscope.analysis.timeline.result.frame import Frame
from stallscope.analysis.timeline.result.model import HostTimeline, Timeline
from stallscope.common.background import alongside
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed
from stallscope.common.units import duration
from stallscope.schemas.columns import Tier

MAX_SPANS = 2_000_000


def read_timeline(
    store: Queryable, selection: Selection, probes: Collection[str] = ("sched",), limit: int = MAX_SPANS
) -> Timeline:
    """From the first detail in the range to the last. It warns of what these probes missed."""
    scope = resolve(store, selection, Needs(threads=False))
    checked = alongside(lambda: with_impostors(scope, scope.host_names))
    spans = reading.cpu_spans(scope)
    if not len(spans):
        raise reading.no_detail(scope)
    reading.check_size(scope, limit, max(scope.since, int(spans["start"].min())))
    # Losses matter only while there is detail.
    detailed = replace(
        scope,
        since=max(scope.since, int(spans["start"].min())),
        until=min(scope.until, int((spans["start"] + spans["duration_ns"]).max())),
    )
    frames = {"cpu_spans": spans} | reading.other_frames(checked.result())
    warnings = list(_undo_backward_steps(frames))
    for frame in frames.values():
        frame["end"] = frame["start"] + frame.columns.get("duration_ns", 0)
    start, end = detailed.since, int(spans["end"].max())
    end = end if warnings and selection.until is None else min(end, scope.until)

    names = sorted(spans["host"].words)
    kernels = {row["host"]: row["release"] for row in scope.query(reading.SQL.kernels)}
    hosts = [host_timeline(name, kernels.get(name, ""), _of_host(frames, name), start, end) for name in names]
    if selection.filters_threads and not any(host.threads["selected"].any() for host in hosts):
        raise _no_thread(scope)
    for host in hosts if selection.top else ():
        keep_longest_waiters(host, selection.top)
    warnings += loss_warnings(detailed, probes, Tier.DETAIL)
    warnings += _gap_warnings(hosts, scope, start, end)
    shown = replace(scope, start=start, end=end, host_names=tuple(names))
    return Timeline(
        start, end, shown.range(), hosts, selection.filters_threads or selection.top > 0, warnings
    )


def _of_host(frames: dict[str, Frame], host: str) -> dict[str, Frame]:
    return {name: frame.take(frame.equals("host", host)) for name, frame in frames.items()}


def _undo_backward_steps(frames: dict[str, Frame]) -> Iterator[str]:
    """Where a wall clock stepped back, later rows would lie on top of earlier ones. This moves them on."""
    spans = frames["cpu_spans"]
    for run in np.unique(spans["run"]).tolist():
        own = spans.take(spans["run"] == run)
        own["monotonic"] = own["start"] - own["offset"]
        own = own.sorted_by("monotonic")
        highest = np.maximum.accumulate(own["offset"])
        if not (step := int((highest - own["offset"]).max())):
            continue
        host = own["host"][:1].tolist()[0]
        for frame in frames.values():
            rows = np.flatnonzero((frame["run"] == run) & frame.equals("host", host))
            monotonic = frame["start"][rows] - frame["offset"][rows]
            latest = np.maximum(np.searchsorted(own["monotonic"], monotonic, "right") - 1, 0)
            frame["start"][rows] = monotonic + highest[latest]
        yield f"The clock of {listed([host])} stepped back by {duration(step)}. Times go on as if it had not"


def _no_thread(scope: Scope) -> StallscopeError:
    found = victims.with_threads_found(scope)
    if not victims.any_thread(found):
        return victims.no_thread(found)
    return StallscopeError(
        "The matching threads only slept while there is detail",
        "Try another range; `stallscope thieves` with the same filters shows whether they ran at all",
    )


def _gap_warnings(hosts: list[HostTimeline], scope: Scope, start: int, end: int) -> Iterator[str]:
    missing = {host.name: end - start - int((host.covered.end - host.covered.start).sum()) for host in hosts}
    if parts := [f"{name} for {duration(ns)}" for name, ns in missing.items() if ns]:
        yield f"No detail for part of the timeline: {listed(parts)}. That time is a gap"
    if absent := [name for name in scope.host_names if name not in missing]:
        yield f"Left out, because they have only summaries in this range: {listed(absent)}"
