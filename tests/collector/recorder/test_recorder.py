import time

import numpy as np
import pytest

from stallscope.collector.core.events import EVENT, Kind
from stallscope.collector.recorder.requests import MOST_AT_ONCE
from stallscope.collector.row_builder import Stall
from stallscope.collector.settings import DetailMode
from stallscope.schemas.columns import Retention
from tests.collector.core.script import MS, Script
from tests.collector.probes.workqueues.script import WorkScript
from tests.collector.recorder.support import HOG, VICTIM, Rig, taking_turns
from tests.store.support import SECOND, START

SMALL = 2 << 20


def bustle(script, end_ms, each_ms=50):
    """Two threads take turns on CPU 1, at times and with priorities that do not pack well."""
    chance, events = np.random.default_rng(1), np.zeros(end_ms * each_ms, EVENT)
    events["time"] = np.sort(chance.integers(3 * MS, end_ms * MS, len(events)))
    events["cpu"], events["kind"], events["prio"] = 1, Kind.SWITCH, chance.integers(100, 104, len(events))
    events["tid"], events["other"] = np.resize([30, 31], len(events)), np.resize([31, 30], len(events))
    script.add(0, 1, Kind.RUNNING)
    script.start(1, 1, 30, "busy")
    script.wake(2, 1, 31)
    script.events.append(events)
    return script


@pytest.fixture(scope="module")
def busy():
    """More than SMALL holds uncompressed, in 12 s."""
    return bustle(Script(cpus=1), 12_000, each_ms=36)


def span_ms(answer):
    return (answer.since - START) / MS, (answer.until - START) / MS


def test_with_no_capture_or_trigger_no_detail_is_shipped():
    rig = Rig(taking_turns(40_000)).run_to(40_000).finish()
    assert rig.sink.tables["thread_windows"] and not rig.detail_batches


def test_a_capture_ships_what_was_asked_and_cuts_the_open_slice():
    rig = Rig(taking_turns(20_000)).run_to(10_300)
    answers = rig.ask(last_ms=2_300, next_ms=1_100)
    assert [answer.state for answer in answers] == ["started"]
    rig.run_to(11_500)
    assert answers[-1].state == "shipped" and span_ms(answers[-1]) == (8_000, 11_400)
    assert rig.run_to(20_000).finish().shipped_ms() == (8_000, 11_400, 3_400)
    assert {batch.header.retention for batch in rig.detail_batches} == {Retention.CAPTURE}
    assert [batch.header.sequence for batch in rig.detail_batches] == list(range(len(rig.detail_batches)))
    assert rig.detail_batches[-1].tables[0].table.name == "capture_spans"


@pytest.mark.parametrize("detail", [DetailMode.TRIGGERED, DetailMode.ALWAYS])
def test_a_capture_that_begins_before_the_first_slice_has_the_runs_clock(detail):
    rig = Rig(taking_turns(5_000), detail).run_to(500)
    answers = rig.ask(next_ms=1_000)
    rig.probe.found = [Stall("rds", -4 * SECOND, 4_400 * MS, "<a,b,0>")]
    captures = rig.run_to(5_000).finish().captures
    assert span_ms(answers[-1]) == (0, 1_500)
    assert [(row["time"], row["missing_ns"]) for row in captures] == [(START, 0), (START, 4 * SECOND)]


def test_it_holds_thirty_seconds():
    rig = Rig(taking_turns(50_000)).run_to(50_000)
    answers = rig.ask(last_ms=3_600_000)
    assert rig.finish().shipped_ms() == (20_000, 50_000, 30_000)
    assert span_ms(answers[-1]) == (20_000, 50_000)


def test_overlapping_captures_ship_each_slice_once():
    rig = Rig(taking_turns(20_000)).run_to(10_000)
    first = rig.ask(last_ms=3_000, next_ms=4_000)
    second = rig.run_to(12_000).ask(last_ms=8_000, next_ms=3_000)
    assert rig.run_to(20_000).finish().shipped_ms() == (4_000, 15_000, 11_000)
    assert (span_ms(first[-1]), span_ms(second[-1])) == ((7_000, 14_000), (4_000, 15_000))


def test_a_stop_ends_a_capture_with_what_it_has():
    rig = Rig(taking_turns(5_000)).run_to(2_000)
    answers = rig.ask(next_ms=60_000)
    assert rig.run_to(4_500).finish().shipped_ms() == (0, 4_500, 4_500)
    assert span_ms(answers[-1]) == (0, 4_500)


def test_with_no_cpu_to_spare_the_byte_limit_shortens_the_span(busy):
    rig = Rig(busy, limit_bytes=SMALL, cpu_percent=0)
    for second in range(1, 13):
        assert rig.run_to(second * 1000).recorder.tape.nbytes <= SMALL
    answers = rig.ask()
    start, end, total = rig.finish().shipped_ms()
    assert 0 < start < 11_000 and total == end - start
    assert span_ms(answers[-1]) == (start, 12_000)


def test_compressing_makes_it_all_fit(busy, monkeypatch):
    monkeypatch.setattr(time, "process_time_ns", lambda: 0)
    rig = Rig(busy, limit_bytes=SMALL, cpu_percent=100).run_to(11_900)
    rig.ask()
    assert rig.finish().shipped_ms() == (0, 11_900, 11_900)


def test_a_capture_longer_than_the_recorder_loses_nothing(busy):
    rig = Rig(busy, limit_bytes=SMALL, cpu_percent=0)
    rig.ask(next_ms=12_000)
    rig.accountant.advance(12 * SECOND)  # with no step in between
    rig.now = 12 * SECOND
    assert rig.finish().shipped_ms() == (0, 12_000, 12_000)


def test_shipping_gives_way_to_the_summaries_and_says_what_that_cost(busy):
    rig = Rig(busy, limit_bytes=SMALL, cpu_percent=0)
    rig.behind = True
    answers = rig.ask(next_ms=12_000)
    assert not rig.run_to(12_000).detail_batches
    start, _, total = rig.finish().shipped_ms()
    assert answers[-1].missing_ns == rig.captures[0]["missing_ns"] == round(start * MS) > 0
    assert round((start + total) * MS) == 12 * SECOND


def test_shipping_goes_in_steps():
    rig = Rig(taking_turns(10_000)).run_to(10_000)
    rig.ask()
    assert rig.recorder.step() and len(rig.detail_batches) == 1
    rig.finish()


def test_streamed_detail_is_not_shipped_again():
    rig = Rig(taking_turns(9_000), DetailMode.ALWAYS).run_to(5_000)
    rig.ask(last_ms=2_000, next_ms=1_000)
    assert rig.run_to(8_500).finish().shipped_ms() == (0, 8_500, 8_500)
    (capture,) = rig.captures
    assert (capture["time"] - START, capture["duration_ns"], capture["streamed"]) == (
        3 * SECOND,
        3 * SECOND,
        1,
    )


def test_refusals_say_why():
    off = Rig(taking_turns(1_000), DetailMode.OFF)
    assert "--detail off" in off.ask()[0].reason
    rig = Rig(taking_turns(1_000))
    assert rig.ask(hosts=["db*"]) == []
    assert [rig.ask(next_ms=1, peer_of="db1")[0].state for _ in range(2)] == ["started", "refused"]
    states = [rig.ask(next_ms=1, hosts=["t?st"])[0].state for _ in range(MOST_AT_ONCE)]
    assert states == ["started"] * (MOST_AT_ONCE - 1) + ["refused"]
    off.finish(), rig.finish()


def stalling(*stalls, state="R", prio=120):
    """The victim runs, except from each start to each end."""
    script = Script(cpus=1)
    script.start(1, 0, VICTIM, "victim")
    script.thread(HOG, "hog", 1)
    for start, end in stalls:
        script.wake(start - 1, 0, HOG)
        script.add(start, 0, Kind.SWITCH, tid=VICTIM, other=HOG, flags="RSD".index(state), prio=prio)
        if state != "R":
            script.wake(end - 1, 0, VICTIM)
        script.switch(end, 0, HOG, VICTIM, "S")
    return script


@pytest.mark.parametrize(
    ("state", "prio", "length", "cause"),
    [
        ("R", 120, 1_500, "wait"),
        ("R", 120, 900, None),
        ("R", 139, 9_000, None),
        ("D", 120, 6_000, "blocked"),
        ("D", 120, 4_000, None),
        ("S", 120, 9_000, None),
    ],
)
def test_the_default_triggers(state, prio, length, cause):
    rig = Rig(stalling((2_100, 2_100 + length), state=state, prio=prio)).run_to(15_000).finish()
    found = [
        (c["cause"], c["name"], c["tid"], c["time"] + c["stall_offset_ns"] - START) for c in rig.captures
    ]
    assert found == ([(cause, "victim", VICTIM, 2_100 * MS)] if cause else [])
    assert bool(rig.detail_batches) == bool(cause)


def test_a_stall_that_never_ends_fires_once_and_while_it_lasts():
    rig = Rig(stalling((2_100, 99_000)), interval_ns=SECOND).run_to(20_000).finish()
    assert len(rig.captures) == 1 and rig.shipped_ms() == (0, 6_000, 6_000)


@pytest.mark.parametrize("confirmed", [True, False])
@pytest.mark.parametrize(("state", "cause"), [("R", "wait"), ("D", "blocked")])
def test_on_a_live_host_a_stall_that_goes_on_fires_only_once_it_is_confirmed(state, cause, confirmed):
    script = stalling((2_100, 99_000), state=state)
    script.check(0)
    script.check(10_050)
    script.found_running(10_050, 0, HOG)
    if confirmed:
        script.found(10_050, 0, VICTIM, state)
    events = script.array()
    script.events = [events[events["time"] < 10 * SECOND]]
    rig = Rig(script, interval_ns=SECOND).run_to(9_000)
    rig.accountant.feed(events[events["time"] >= 10 * SECOND])
    found = [(c["cause"], c["stall_ns"]) for c in rig.run_to(20_000).finish().captures]
    assert found == ([(cause, 7_900 * MS)] if confirmed else [])


def covers(rig, ms):
    spans = [row for row in rig.sink.tables["cpu_spans"] if row["cpu"] == 0]
    return any(0 <= ms * MS + START - row["time"] < row["duration_ns"] for row in spans)


def test_a_capture_holds_all_of_a_stall_that_is_longer_than_the_recorders_span():
    rig = Rig(stalling((2_100, 99_000)), thresholds_ns={"wait": 45 * SECOND}).run_to(55_000).finish()
    (capture,) = rig.captures
    assert (capture["stall_offset_ns"], capture["missing_ns"]) == (0, 0)
    assert rig.shipped_ms() == (2_000, 50_000, 48_000)


def test_with_too_little_room_a_capture_holds_the_stalls_start_and_counts_the_hole():
    script = bustle(stalling((2_100, 99_000)), 16_000)
    rig = Rig(script, limit_bytes=SMALL, cpu_percent=0, thresholds_ns={"wait": 12 * SECOND})
    (capture,) = rig.run_to(17_000).finish().captures
    start, end, shipped = rig.shipped_ms()
    assert covers(rig, 2_100) and not covers(rig, 4_000) and covers(rig, 14_100)
    assert capture["missing_ns"] / MS == pytest.approx(end - start - shipped, abs=1e-6)


def test_a_start_that_has_left_the_tape_is_counted_as_missing(busy):
    rig = Rig(busy, limit_bytes=SMALL, cpu_percent=0).run_to(12_000)
    rig.probe.found = [Stall("rds", SECOND, 11 * SECOND, "<a,b,0>")]
    (capture,) = rig.run_to(12_500).finish().captures
    assert capture["missing_ns"] == -capture["stall_offset_ns"] == capture["time"] - START - SECOND > 0


def test_damage_to_the_tape_costs_the_rest_of_its_section_and_is_counted():
    rig = Rig(taking_turns(25_000)).run_to(25_000)
    kept = rig.recorder.tape.claim(0)[13]
    kept.packed = kept.packed[:-1]
    answers = rig.ask()
    assert rig.finish().shipped_ms() == (0, 25_000, 18_000)
    assert answers[-1].missing_ns == 7 * SECOND


def test_the_rate_limit_counts_what_it_passed_over():
    stalls = [(start, start + 1_500) for start in range(1_000, 30_000, 4_000)]
    rig = Rig(stalling(*stalls), interval_ns=10 * SECOND).run_to(35_000).finish()
    assert [capture["suppressed"] for capture in rig.captures] == [0, 2, 2]
    assert rig.recorder.triggers.suppressed == {"wait": 5}


def test_a_probe_can_trigger_and_may_repeat_itself():
    rig = Rig(taking_turns(20_000), interval_ns=SECOND).run_to(5_000)
    rig.probe.found = [
        Stall("rds", SECOND, 4 * SECOND, "<a,b,0>", peers=("b",)),
        Stall("work", 0, SECOND, "x"),
    ]
    (capture,) = rig.run_to(20_000).finish().captures
    assert (capture["cause"], capture["stall_ns"], capture["peers"]) == (
        "rds",
        4 * SECOND,
        [{"address": "b"}],
    )


def test_a_work_item_is_reported_by_name_while_it_runs():
    script = WorkScript()
    script.worker(1, 0, 50)
    script.queue(100, 1, "slow_flush")
    script.begin(200, 1, "slow_flush", 50)
    script.account(2_500, window_ms=2_500)
    assert script.stalls == [Stall("work", 200 * MS, 2_300 * MS, "events:slow_flush", 50)]
