"""A timeline as a native Perfetto trace. Each host is a machine, and the trace's clock is UTC.

What Perfetto has scheduler tracks for goes out as ftrace events, and the rest as track events.
"""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

import numpy as np

from stallscope.analysis.timeline.result.model import NO_PRIO, NONE, HostTimeline, Timeline
from stallscope.analysis.timeline.result.priorities import priority_changes
from stallscope.analysis.timeline.result.run_queues import queue_lengths
from stallscope.common.errors import StallscopeError
from stallscope.render.timeline.ftrace import FtraceEvents, has_new_states
from stallscope.schemas.tables.sched import Cause, State

_EVENTS_IN_A_PACKET = 4096


def definitions() -> Any:
    try:
        from perfetto.protos.perfetto.trace import perfetto_trace_pb2
    except ImportError as error:
        raise StallscopeError(
            "A Perfetto trace needs Perfetto's definitions, which are not installed",
            "Run `pip install 'stallscope[perfetto]'`",
        ) from error
    return perfetto_trace_pb2


def write_perfetto(timeline: Timeline, stream: BinaryIO) -> None:
    uuids = itertools.count(1)
    for machine, host in enumerate(timeline.hosts):
        packets = _Packets(stream, machine, uuids)
        _describe(packets, host, timeline)
        _write_ftrace(packets, host, timeline)
        _write_host_tracks(packets, host, timeline)
        _write_thread_tracks(packets, host)
        packets.flush()


class _Packets:
    """One host's packets. Traces can be joined end to end, so they are written a few at a time."""

    def __init__(self, stream: BinaryIO, machine: int, uuids: Iterator[int]) -> None:
        self.protos = definitions()
        self._stream, self._machine, self._uuids = stream, machine, uuids
        self._trace, self._events = self.protos.Trace(), 0

    def add(self, events: int = 1, **fields: Any) -> Any:
        if self._events >= _EVENTS_IN_A_PACKET:
            self.flush()
        self._events += events
        return self._trace.packet.add(
            trusted_packet_sequence_id=self._machine + 1, machine_id=self._machine or None, **fields
        )

    def flush(self) -> None:
        self._stream.write(self._trace.SerializeToString())
        self._trace, self._events = self.protos.Trace(), 0

    def track(self, name: str, parent: int | None = None, **fields: Any) -> int:
        uuid = next(self._uuids)
        self.add(track_descriptor={"uuid": uuid, "parent_uuid": parent, "name": name or None, **fields})
        return uuid

    def count(self, track: int, time: int, value: float) -> None:
        self.add(
            timestamp=time,
            track_event={"track_uuid": track, "type": "TYPE_COUNTER", "double_counter_value": value},
        )

    def slice(self, track: int, start: int, end: int, name: str, **notes: object) -> None:
        annotations = [{"name": key, "string_value": str(value)} for key, value in notes.items() if value]
        kind = "TYPE_SLICE_BEGIN" if end > start else "TYPE_INSTANT"
        self.add(
            timestamp=start,
            track_event={"track_uuid": track, "type": kind, "name": name, "debug_annotations": annotations},
        )
        if end > start:
            self.add(timestamp=end, track_event={"track_uuid": track, "type": "TYPE_SLICE_END"})


def _describe(packets: _Packets, host: HostTimeline, timeline: Timeline) -> None:
    protos = packets.protos
    clocks = (protos.BUILTIN_CLOCK_BOOTTIME, protos.BUILTIN_CLOCK_REALTIME)
    packets.add(
        clock_snapshot={"clocks": [{"clock_id": clock, "timestamp": timeline.start} for clock in clocks]}
    )
    system = packets.add().system_info
    system.SetInParent()
    if hasattr(system, "machine_name"):  # older definitions lack it
        system.machine_name = host.name
    if has_new_states(host.kernel):
        system.utsname.sysname, system.utsname.release = "Linux", host.kernel
    tree = packets.add(timestamp=timeline.start).process_tree
    tree.SetInParent()
    # A thread that is born in the trace comes with its own event, which also tells apart two of one tid.
    born = np.isin(
        np.arange(len(host.threads)), host.intervals["thread"][host.intervals["began"] == Cause.FORK]
    )
    threads = host.threads.take(~born & (host.threads["pid"] > 0))
    for pid, process in dict(threads.rows("pid", "process")).items():
        tree.processes.add(pid=pid, cmdline=[process])
    for pid, tid, comm in threads.rows("pid", "tid", "comm"):
        tree.threads.add(tid=tid, tgid=pid, name=comm)


def _write_ftrace(packets: _Packets, host: HostTimeline, timeline: Timeline) -> None:
    source = FtraceEvents(host, timeline.end)
    for cpu in host.known:
        events = source.on(cpu)
        while some := list(itertools.islice(events, _EVENTS_IN_A_PACKET)):
            bundle = packets.add(len(some)).ftrace_events
            bundle.cpu = cpu
            for time, _, event in some:
                bundle.event.add(timestamp=time, **event)


def _write_host_tracks(packets: _Packets, host: HostTimeline, timeline: Timeline) -> None:
    parent = packets.track(host.name)
    if gaps := host.covered.gaps(timeline.start, timeline.end).pairs():
        track = packets.track("Gaps", parent)
        for start, end in gaps:
            packets.slice(track, start, end, "no detail")
    for cpu, steps in queue_lengths(host, timeline.start, timeline.end).items():
        name = "Run queues, all CPUs" if cpu is None else f"Run queue, CPU {cpu}"
        track = packets.track(name, parent, counter={"unit_name": "threads; -1 is not known"})
        for time, length in steps.rows("time", "length"):
            packets.count(track, time, length)
    for name in host.rds["connection"].trimmed().words:
        track = packets.track(f"RDS {name}", parent, counter={"unit_name": "messages/s; -1 is not known"})
        windows = list(host.rds.take(host.rds.equals("connection", name)).rows("start", "end", "messages"))
        starts = {start for start, _, _ in windows}
        for start, end, messages in windows:
            rate = NONE if messages == NONE else messages * 1e9 / (end - start)
            packets.count(track, max(start, timeline.start), rate)
            if end not in starts and end < timeline.end:
                packets.count(track, end, 0 if host.covered.find(np.array(end)) >= 0 else NONE)


def _write_thread_tracks(packets: _Packets, host: HostTimeline) -> None:
    threads = list(host.threads.rows("pid", "tid", "comm"))

    @cache
    def own_track(pid: int, tid: int) -> int:
        return packets.track("", thread={"pid": pid or tid, "tid": tid})

    @cache
    def track(thread: int, name: str) -> int:
        return packets.track(name, None if thread == NONE else own_track(*threads[thread][:2]))

    intervals = host.intervals
    for thread, start, end in intervals.take(intervals["state"] == State.UNKNOWN).rows(
        "thread", "start", "end"
    ):
        packets.slice(track(thread, "Not known"), start, end, "events were lost or not reported")
    explained = intervals.take(~intervals.equals("reason", ""))
    for thread, start, end, reason, frames in explained.rows("thread", "start", "end", "reason", "frames"):
        packets.slice(track(thread, "Wait reason"), start, end, reason, stack=frames)
    for thread, cpu, start, end, workqueue, function in host.work.rows(
        "thread", "cpu", "start", "end", "workqueue", "function"
    ):
        name = f"Work items in softirqs, {host.name} CPU {cpu}" if thread == NONE else "Work items"
        packets.slice(track(thread, name), start, end, function or "work item", workqueue=workqueue)
    for thread, start, end, old, new, lender in priority_changes(host).rows(
        "thread", "start", "end", "old_prio", "new_prio", "lender"
    ):
        name = f"priority {new}" + (
            "" if lender == NONE else f", lent by {threads[lender][2]} {threads[lender][1]}"
        )
        packets.slice(track(thread, "Priority"), start, end, name, before="" if old == NO_PRIO else str(old))
