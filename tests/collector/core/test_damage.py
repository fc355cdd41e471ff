"""Seeded damage to what the core parses. tests/fuzz/run searches further, by coverage."""

import numpy as np
import pytest

from stallscope.collector.core.events import EVENT, LAYER_SHIFT, Kind
from stallscope.collector.live.rings import Rings
from tests.collector.core.figures import WINDOW_MS, check_sums
from tests.collector.core.schedules import Scheduler
from tests.collector.core.script import MS, Script
from tests.collector.recorder.support import Rig

CPUS, RING_SIZE, SECOND = 3, 2048, 10**9


def through_rings(events, end, damage):
    records, heads = np.zeros((CPUS, RING_SIZE), EVENT), np.bincount(events["cpu"], minlength=CPUS)
    for cpu, count in enumerate(heads):
        records[cpu, :count] = events[events["cpu"] == cpu]
        records[cpu, :count]["cpu"] = 1
        damage(records[cpu, :count])
    rings, (accountant, collected) = Rings(records, heads, 0), Script().open(WINDOW_MS, cpus=CPUS)
    for now in range(end, end + 2000 * SECOND, 2 * SECOND):  # a record that is never finished is waited for
        accountant.feed((drained := rings.drain(now)).events)
        if drained.watermark == now:
            break
    accountant.finish(end)
    return collected


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": 0},
        {"kind": 25},
        {"kind": Kind.CHECK},
        {"kind": Kind.SWITCH, "flags": 8},
        {"kind": Kind.WAKEUP, "arg": CPUS},
        {"kind": Kind.IRQ_ENTER, "ref": 7},
        {"kind": Kind.IRQ_ENTER, "ref": 4 << LAYER_SHIFT},
        {"time": 2**62},
        {"cpu": 9},  # its stamp
    ],
    ids=str,
)
def test_a_corrupt_record_is_counted_and_costs_nothing_else(fields):
    script = Script(cpus=1)
    script.start(1, 0, 10, "app")
    script.add(2, 0, Kind.MIGRATE)
    script.switch(5, 0, 10, 0, "S")

    def damage(records):
        for name, value in fields.items():
            records[name][records["time"] == 2 * MS] = value

    collected = through_rings(script.array(), 10 * MS, damage)
    assert (collected.losses(), collected.parts("app")) == ({"corrupt": 1}, {"run": 4, "sleep": 5})


@pytest.mark.parametrize("seed", range(40))
def test_with_any_bytes_in_the_rings_the_sums_hold(seed):
    chance, scheduler = np.random.default_rng(seed), Scheduler(seed, CPUS, 12)
    events = scheduler.run(steps=300, ties=seed % 2).array()

    def damage(records):
        raw = records.view(np.uint8)
        places = chance.integers(0, len(raw), len(records) // (1, 3, 20)[seed % 3])
        raw[places] = chance.integers(0, (256, 12)[seed // 20], len(places))
        records["kind"][0] = 0  # the rest may all pass for true

    collected = through_rings(events, (scheduler.time + 5) * MS, damage)
    check_sums(collected)
    assert collected.losses()["corrupt"] > 0


@pytest.mark.parametrize("seed", range(12))
def test_with_any_bytes_on_the_tape_a_capture_ends_and_counts_what_it_lacks(seed):
    chance, scheduler = np.random.default_rng(seed), Scheduler(seed, (2, 12)[seed % 2], 20)
    script = scheduler.run(steps=300, ties=False, ms=3_000)
    rig = Rig(script, thresholds_ns={}).run_to(scheduler.time + 2_000)
    kept = chance.choice(rig.recorder.tape.claim(0)[1:])
    raw = np.frombuffer(kept.packed, np.uint8).copy()
    raw[chance.integers(0, len(raw), 1 + seed % 4)] ^= chance.integers(1, 256, dtype=np.uint8)
    kept.packed = raw.tobytes()
    rig.ask()
    (capture,) = rig.finish().captures
    assert round(rig.shipped_ms()[2] * MS) + capture["missing_ns"] == capture["duration_ns"]
    assert capture["missing_ns"] >= kept.end - kept.start
