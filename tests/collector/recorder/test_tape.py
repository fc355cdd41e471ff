"""What a capture replays from the tape must be the very detail that streaming would have shipped."""

import random

import numpy as np
import pytest

from stallscope.collector.core import accountant
from stallscope.collector.core.events import Kind
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.probes.stacks.catalog import ID_MARK
from stallscope.collector.probes.stacks.summary import StackSummary
from stallscope.collector.probes.workqueues.builder import Workqueues
from stallscope.collector.settings import DetailMode
from tests.collector.core.schedules import Scheduler, drop_at_random, overflow, withhold
from tests.collector.core.script import MS, Script
from tests.collector.probes.stacks.test_accounting import Keeper
from tests.collector.probes.workqueues.test_against_replay import END, Kernel
from tests.collector.recorder.support import Rig

DETAIL = ("thread_intervals", "interrupts", "cpu_spans", "stack_intervals", "work_spans")


@pytest.fixture(autouse=True)
def many_slices_and_snapshots(monkeypatch):
    monkeypatch.setattr(accountant, "SLICE_EVENTS", 30)
    monkeypatch.setattr(accountant, "_SNAPSHOTS_APART_NS", 150 * MS)


def compare(script, end_ms, builders, gaps=()):
    """The capture begins in the middle of a section."""
    rigs = [
        Rig(script, mode, builders=builders, thresholds_ns={})
        for mode in (DetailMode.TRIGGERED, DetailMode.ALWAYS)
    ]
    for rig in rigs:
        for gap in gaps:
            rig.accountant.lose(*gap)
        rig.accountant.census_taken(end_ms * MS // 2, end_ms * MS // 2 + MS)
        rig.run_to(end_ms).ask(last_ms=end_ms - 250)
    replayed, streamed = (rig.finish().sink for rig in rigs)
    assert len(rigs[0].detail_batches) > 5
    for table in DETAIL:
        found = replayed.tables[table]
        assert found == streamed.tables[table][len(streamed.tables[table]) - len(found) :]
    assert 0 < rigs[0].shipped_ms()[0] <= 250 and rigs[0].captures[0]["missing_ns"] == 0
    return replayed


def test_a_snapshot_leaves_out_the_slots_of_threads_that_have_gone(monkeypatch):
    monkeypatch.setattr(accountant, "_SNAPSHOTS_APART_NS", 10_000 * MS)
    script, survivors = Script(cpus=1), (700, 2_000)
    for tid in range(1, 2_001):
        script.start(tid, 0, tid, "job")
        script.switch(tid + 0.5, 0, tid, 0, "S" if tid in survivors else "X")
    for turn, tid in enumerate([*survivors, 3_000] * 100):
        script.thread(tid, "late", 10_100 + turn, flags=0)
        script.wake(10_100 + turn, 0, tid)
        script.switch(10_100.2 + turn, 0, 0, tid)
        script.switch(10_100.7 + turn, 0, tid, 0, "S")
    rigs = [Rig(script, mode, thresholds_ns={}) for mode in (DetailMode.TRIGGERED, DetailMode.ALWAYS)]
    for rig in rigs:
        rig.run_to(11_000).ask(last_ms=1_000)
    replayed, streamed = (rig.finish().sink.tables["thread_intervals"] for rig in rigs)
    assert {row["tid"] for row in replayed} == {*survivors, 3_000} and replayed == streamed[-len(replayed) :]
    assert rigs[0].recorder.tape._sections[-1].snapshot.state_bytes() < 128_000  # the slots take twice that


@pytest.mark.parametrize("seed", range(12))
def test_schedules_with_every_kind_of_loss(seed):
    cpus, chance = (1, 3, 12)[seed % 3], random.Random(seed)
    scheduler = Scheduler(seed, cpus, 10 + cpus, checks=seed % 2)
    script = scheduler.run(steps=900, ties=seed % 4 == 0, ms=1_400)
    events, gaps = overflow(script.array(), chance, cpus, scheduler.time)
    events = withhold(drop_at_random(events, chance), chance)
    switches = np.flatnonzero(events["kind"] == Kind.SWITCH)
    events["ref"][switches] = chance.choices((0, 1, ID_MARK | 1, ID_MARK | 2), k=len(switches))
    script.events = [events]
    found = compare(
        script,
        scheduler.time + 5,
        lambda context: [*row_builders(context), StackSummary(context, Keeper())],
        gaps,
    )
    assert found.tables["stack_intervals"] and found.tables["interrupts"] and found.losses()["unreported"]


@pytest.mark.parametrize("seed", range(4))
def test_work_items(seed):
    script = Kernel(seed, cancels=True).script
    script.events.append(script.source.take_new_sites())
    found = compare(script, END, lambda context: [*row_builders(context), Workqueues(context, script.source)])
    assert len(found.tables["work_spans"]) > 5
