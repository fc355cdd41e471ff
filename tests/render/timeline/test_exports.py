"""The KTR and Perfetto files, each read back without stallscope's own code."""

import re

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from tests.analysis.synthetic import MS, T0
from tests.analysis.timeline.scenes import HOSTILE

pytestmark = pytest.mark.slow

_QUOTED = r'"[^"]*"'
_ATTRIBUTE = rf"(?:\w+|{_QUOTED}):(?:-?\d+|{_QUOTED})"
KTR_LINE = re.compile(
    rf'(\d+) (\d+) (\d+) KTRGRAPH group:"(?:thread|load)", id:"([^"]*)", '
    rf'(state|point|counter):(\d+|{_QUOTED}), attributes: ("none"|{_ATTRIBUTE}(?:, {_ATTRIBUTE})*)'
)


@pytest.fixture
def export(cli, tmp_path):
    def written(name, *arguments):
        result = cli("timeline", "-o", tmp_path / name, *arguments)
        assert result.status == 0, result.err
        return (tmp_path / name).read_bytes()

    return written


def ktr_lines(content):
    """Oldest first, as (id, ms, CPU, kind, value, attributes). Checks all that schedgraph.py relies on."""
    lines = [KTR_LINE.fullmatch(line).groups() for line in reversed(content.decode("ascii").splitlines())]
    assert [int(line[0]) for line in lines] == list(range(len(lines)))
    assert [line[2] for line in lines] == sorted(line[2] for line in lines)
    assert set(re.findall(r'linkedto:"([^"]*)"', content.decode())) <= {line[3] for line in lines}
    return [
        (subject, (int(time) - T0) / MS, int(cpu), kind, value.strip('"'), attributes)
        for _, cpu, time, subject, kind, value, attributes in lines
    ]


def of(lines, subject, kind="state"):
    return [
        (time, cpu, value)
        for name, time, cpu, its_kind, value, _ in lines
        if (name, its_kind) == (subject, kind)
    ]


def test_ktr_states_points_and_counters(export):
    lines = ktr_lines(export("a.ktr", "--host", "shop"))
    assert of(lines, "api/api tid 10") == [
        (0, 0, "sleep"),
        (10, 0, "runq add"),
        (30, 0, "runq rem"),
        (30, 1, "runq add"),
        (32, 1, "running"),
        (36, 1, "sleep"),
    ]
    assert of(lines, "child/child tid 30") == [(50, 0, "runq add"), (52, 0, "running"), (55, 0, "proc exit")]
    assert of(lines, "hog/hog tid 20")[1] == (52, 0, "yielding")
    assert [(time, name) for time, _, name in of(lines, "hog/hog tid 20", "point")] == [
        (15, "statclock"),
        (35, "priority change"),
        (45, "priority change"),
        (50, "wokeup"),
        (55, "priority change"),
        (90, "wokeup"),
    ]
    assert (
        "api/api tid 10",
        35,
        0,
        "point",
        "lend prio",
        'prio:120, "new prio":110, linkedto:"hog/hog tid 20"',
    ) in lines
    assert (
        "api/wal tid 11",
        12,
        1,
        "state",
        "blocked",
        'prio:120, pid:10, syscall:"fsync", wmesg:"journal"',
    ) in lines
    assert [(time, int(n)) for time, _, n in of(lines, "CPU 0 load", "counter")][:3] == [
        (0, 1),
        (10, 2),
        (30, 1),
    ]


def test_ktr_with_a_filter_links_only_to_threads_that_it_holds(export):
    lines = ktr_lines(export("a.ktr", "--host", "shop", "--comm", "api"))
    assert {line[0] for line in lines} == {"api/api tid 10", "CPU 0 load", "CPU 1 load", "global load"}


def test_ktr_says_unknown_over_a_gap(export):
    lines = ktr_lines(export("a.ktr", "--host", "captured"))
    assert of(lines, "hog/hog tid 20") == [(0, 0, "running"), (40, 0, "unknown"), (80, 0, "running")]


def test_ktr_keeps_every_byte_of_a_hostile_name(export):
    names = {}
    for subject, *_ in ktr_lines(export("a.ktr", "--host", "hostile*")):
        comm, _, tid = subject.partition("/")[2].rpartition(" tid ")
        names[tid] = re.sub(rb"\\x(..)", lambda found: bytes.fromhex(found[1].decode()), comm.encode())
    assert [names[str(100 + index)] for index in range(len(HOSTILE))] == HOSTILE


def ftrace(trace, kind, machine=0):
    """(ms, CPU, the event, its payload), in order."""
    found = [
        ((event.timestamp - T0) / MS, packet.ftrace_events.cpu, event, getattr(event, kind))
        for packet in trace.packet
        for event in packet.ftrace_events.event
        if packet.machine_id == machine and event.HasField(kind)
    ]
    return sorted(found, key=lambda row: row[:2])


def switches(trace, machine=0):
    return [
        (time, cpu, s.prev_comm, s.next_comm) for time, cpu, _, s in ftrace(trace, "sched_switch", machine)
    ]


def track_events(trace, name):
    uuids = {packet.track_descriptor.uuid for packet in trace.packet if packet.track_descriptor.name == name}
    return [
        ((p.timestamp - T0) / MS, p.track_event) for p in trace.packet if p.track_event.track_uuid in uuids
    ]


def test_perfetto_holds_the_same_switches(cli, export):
    trace = Trace.FromString(export("a.pftrace", "--host", "shop"))
    opening, *real = ftrace(trace, "sched_switch")
    assert (opening[3].prev_comm, opening[3].next_comm) == (
        "<unknown>",
        "hog",
    )  # or its first run is not drawn
    listed = cli.json("timeline", "--host", "shop")["switches"]
    assert [(cpu, s.prev_pid, s.next_pid) for _, cpu, _, s in real] == [
        (r["cpu"], r["tid"], r["next_tid"]) for r in listed
    ]
    assert [(time, s.prev_state) for time, _, _, s in real] == [
        (7, 0),
        (12, 2),
        (32, 0),
        (36, 1),
        (52, 0),
        (55, 16),
        (91, 0),
    ]


def test_perfetto_holds_wakeups_interrupts_counters_and_slices(export):
    trace = Trace.FromString(export("a.pftrace", "--host", "shop"))
    wakeups = [
        (time, event.pid, event.common_flags, w.pid) for time, _, event, w in ftrace(trace, "sched_waking")
    ]
    assert wakeups == [(5, 0, 0x08, 11), (10, 11, 0, 10), (50, 20, 0, 30), (90, 20, 0, 11)]
    entries = [(time, cpu, entry.name) for time, cpu, _, entry in ftrace(trace, "irq_handler_entry")]
    assert entries == [(4, 1, "irq36"), (15, 0, "local_timer")]
    assert [time for time, *_ in ftrace(trace, "irq_handler_exit")] == [6, 16]

    def counted(name):
        return [(time, event.double_counter_value) for time, event in track_events(trace, name)]

    def named(name):
        return [(time, event.name) for time, event in track_events(trace, name)]

    assert counted("Run queue, CPU 0") == [(0, 1), (10, 2), (30, 1), (50, 2), (55, 1)]
    assert counted("RDS 10.0.0.1 > 10.0.0.2 tos 0 ib") == [(0, 500), (20, 0)]
    assert named("Work items") == [(92, "flush"), (98, "")]
    assert named("Wait reason") == [(12, "journal"), (90, "")]
    assert named("Priority")[:2] == [(35, "priority 110, lent by api 10"), (45, "")]


def test_perfetto_keeps_hosts_apart_and_runs_nobody_through_a_gap(export):
    trace = Trace.FromString(export("a.pftrace", "--host", "captured", "--host", "lossy"))
    assert [row for row in switches(trace) if row[1] == 0] == [
        (0, 0, "<unknown>", "hog"),
        (40, 0, "hog", "<unknown>"),
        (80, 0, "<unknown>", "hog"),
    ]
    assert switches(trace, machine=1)[:2] == [(2, 0, "swapper/0", "ghost"), (2, 0, "ghost", "<unknown>")]
