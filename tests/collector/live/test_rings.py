"""The reader against a writer that does what probes/ring.h does."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.core.events import EVENT
from stallscope.collector.live.rings import Layout, Rings
from stallscope.collector.live.topology import parse_cpu_list

SIZE = 256


class Writer:
    def __init__(self, cpus=2, rings=2, most=1 << 15):
        self.records, self.heads = np.zeros((rings, SIZE), EVENT), np.zeros(cpus, np.int64)
        self.reader = Rings(self.records, self.heads, start=0, most=most)
        self.now = 0

    def reserve(self, cpu):
        self.heads[cpu] += 1
        return int(self.heads[cpu]) - 1

    def finish(self, cpu, sequence):
        self.now += 1
        if cpu < len(self.records):
            record = self.records[cpu, sequence % SIZE]
            record["time"], record["ref"], record["cpu"] = self.now, sequence, (sequence // SIZE + 1) & 0xFFFF

    def write(self, cpu, count=1):
        for _ in range(count):
            self.finish(cpu, self.reserve(cpu))

    def drain(self):
        self.now += 1
        drained = self.reader.drain(self.now)
        return replace(drained, events=drained.events.copy())


def test_a_record_still_being_written_holds_back_those_nested_in_it_and_the_watermark():
    writer = Writer()
    writer.write(0)
    interrupted = writer.reserve(0)
    writer.write(0, 2)
    writer.write(1)
    first = writer.drain()
    assert first.events[["cpu", "ref"]].tolist() == [(0, 0), (1, 0)]
    assert first.watermark == 1
    writer.finish(0, interrupted)
    assert writer.drain().events["ref"].tolist() == [1, 2, 3]


def test_the_events_of_a_cpu_with_no_ring_are_a_gap():
    writer = Writer(cpus=3)
    writer.write(2, 5)
    assert [(gap.cpu, gap.events) for gap in writer.drain().gaps] == [(2, 5)]


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3 * SIZE), st.booleans()), max_size=12),
    st.sampled_from([64, 9999]),
)
def test_every_event_is_returned_once_or_lies_in_a_counted_gap(bursts, most):
    writer, drains, written = Writer(most=most), [], set()
    for cpu, count, drain in bursts:
        written |= {(cpu, writer.now + 1 + step) for step in range(count)}
        writer.write(cpu, count)
        drains += [writer.drain()] if drain else []
    while not drains or drains[-1].watermark < writer.now:
        drains.append(writer.drain())

    returned, watermark = [], 0
    for drained in drains:
        events = drained.events[["cpu", "time"]].tolist()
        assert all(time >= watermark for _, time in events) and all(
            gap.start >= watermark for gap in drained.gaps
        )
        returned, watermark = returned + events, drained.watermark
    gaps = [gap for drained in drains for gap in drained.gaps]
    missing = written - set(returned)
    assert len(returned) + len(missing) == len(written)
    assert len(missing) == sum(gap.events for gap in gaps)
    assert all(any(gap.cpu == cpu and gap.start <= time < gap.end for gap in gaps) for cpu, time in missing)


def test_rings_cover_cpus_with_holes_and_stay_within_the_hosts_bound(tmp_path):
    def layout(present, possible, host_bytes=None):
        (tmp_path / "present").write_text(present + "\n")
        (tmp_path / "possible").write_text(possible + "\n")
        found = Layout.for_host(host_bytes, tmp_path)
        return found.count, found.count * EVENT.itemsize << found.shift >> 20

    assert layout("0-11,16-27", "0-27") == (28, 56)
    assert layout("0-1", "0-239") == (10, 20)
    assert layout("0-127", "0-127") == (128, 128)
    assert layout("0-383", "0-383") == (384, 96)
    assert layout("0-1", "0-1", host_bytes=3 << 20) == (2, 2)


@given(st.lists(st.tuples(st.integers(2, 9), st.integers(1, 9)), max_size=6))
def test_cpu_lists(steps):
    ranges = []
    for skip, length in steps:
        start = (ranges[-1][-1] if ranges else -2) + skip
        ranges.append(range(start, start + length))
    text = ",".join(f"{cpus[0]}-{cpus[-1]}" if len(cpus) > 1 else str(cpus[0]) for cpus in ranges)
    assert parse_cpu_list(text + "\n") == [cpu for cpus in ranges for cpu in cpus]
