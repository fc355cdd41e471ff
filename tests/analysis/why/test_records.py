"""Written-out waits, through the real collector's records and the store, to a verdict."""

from dataclasses import replace

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.collector.core.events import Kind as Event
from stallscope.collector.stalls.facts import Kind, Mark
from stallscope.schemas.batch import Batch
from stallscope.schemas.columns import Tier
from tests.analysis.reports import answer
from tests.analysis.synthetic import MS, T0, S, pick
from tests.collector.core.script import TIMER
from tests.collector.stalls.script import EPOLL_WAIT, FUTEX, NANOSLEEP, READ, Waits
from tests.store.servers import new_store

pytestmark = pytest.mark.slow

NEAR, FAR = (bytes(10) + b"\xff\xff" + bytes([10, 0, 0, last]) for last in (1, 2))


def contend(script, victim, hog, start, end, share):
    """The hog takes that share of every 10 ms of the victim's CPU."""
    for at in range(start, end, 10):
        script.wake(at, victim, hog)
        script.switch(at, victim, victim, hog)
        script.switch(at + 10 * share, victim, hog, victim, "S", NANOSLEEP)


def with_hog(*names):
    script = Waits(*names, "hog")
    script.switch(1, len(names) + 1, len(names) + 1, 0, "S", NANOSLEEP)
    return script


def lock_among_contention():
    script = with_hog("victim", "holder")
    contend(script, 1, 3, 10, 17_000, 0.35)
    script.flock(1, 17_100, 19_900, holder=2)
    return script


def brief_lock_among_contention():
    script = with_hog("victim", "holder")
    contend(script, 1, 3, 10, 19_000, 0.35)
    script.flock(1, 19_100, 19_300, holder=2)
    return script


def bursts(count):
    script = with_hog("victim")
    for start in range(1000, 1000 + 5000 * count, 5000):
        contend(script, 1, 2, start, start + 200, 0.95)
    return script


def idle_threads():
    script = with_hog("victim", "parked")
    script.thread(2, "parked", 0.5, pid=1, flags=0)
    script.switch(1, 2, 2, 0, "S", FUTEX)
    contend(script, 1, 3, 10, 20_000, 0.5)
    return script


def siblings():
    script = with_hog("victim")
    script.rename(0.5, 2, "victim")
    for tid in (1, 2):
        script.add(0.6, 0, Event.FAMILY, tid=tid, other=99)
    contend(script, 1, 2, 10, 20_000, 0.5)
    return script


def woken_once():
    script = with_hog("victim", "job")
    contend(script, 2, 3, 100, 3000, 0.95)
    script.sleep(1, 50, 3050, FUTEX, by=2)
    script.fact(Kind.FUTEX, tid=1, syscall=FUTEX, start=50, end=3050.01, object=0x1000)
    return script


def request(script, kind, sequence, here, there, ports, **more):
    ends = {"address": here, "peer_address": there, "port": ports[0], "peer_port": ports[1]}
    ids = {"object": ports[0] + sequence, "peer": ports[1] + sequence, "tid": 1, "pid": 1, "other": 1}
    times = {"start": 1000, "end": 3000, "lost": 2000, "usual": 1, "answers": 50}
    script.fact(kind, sequence=sequence, flags=Mark.INET, **ends, **ids, **times, **more)
    return script


def client(sequence):
    script = Waits("victim")
    script.sleep(1, 1000, 3000, READ, interrupt=TIMER)
    return request(script, Kind.REQUEST, sequence, NEAR, FAR, (40_000, 80))


def server(sequence, is_polled):
    script = Waits("server", "holder")
    if is_polled:
        script.sleep(1, 1002, 2999, EPOLL_WAIT, interrupt=TIMER)
    else:
        script.flock(1, 1002, 2999, holder=2)
    return request(script, Kind.SERVED, sequence, FAR, NEAR, (80, 40_000), read_at=1001)


HOSTS = {
    "lock": lock_among_contention,
    "brief_lock": brief_lock_among_contention,
    "bursts": lambda: bursts(4),
    "one_burst": lambda: bursts(1),
    "idle_threads": idle_threads,
    "siblings": siblings,
    "woken_once": woken_once,
    "client": lambda: client(100),
    "server_hours_ahead": lambda: server(100, is_polled=False),
    "poller": lambda: client(200),
    "polled": lambda: server(200, is_polled=True),
    "alone": lambda: client(300),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("records")) as opened:
        for host, write in HOSTS.items():
            offset = T0 + 3 * 3600 * S * (host == "server_hours_ahead")
            found = (
                write().account(20_000, window_ms=10_000, clock_offset=lambda offset=offset: offset).batches
            )
            opened.insert(
                [
                    Batch(replace(b.header, host=host), b.tables)
                    for b in found
                    if b.header.tier is Tier.SUMMARY
                ]
            )
        yield opened


def explain(store, host, **filters):
    report = answer("why", store, Selection(hosts=[host], **(filters or {"tids": [1]})))
    return report, report["verdict"][0]


@pytest.mark.parametrize(
    ("host", "relation", "name"),
    [
        ("lock", "lock", "holder"),
        ("brief_lock", "neighbour", "hog"),
        ("bursts", "neighbour", "hog"),
        ("siblings", "own", "victim"),
    ],
)
def test_the_worst_stall_decides_and_the_tables_agree(store, host, relation, name):
    report, verdict = explain(store, host)
    assert pick([verdict], "status", "relation", "name", "culprit_host") == [
        ("stalled", relation, name, host)
    ]
    assert pick(report["culprits"][:1], "relation", "name") == [(relation, name)]
    assert sum(row["ns"] for row in report["causes"]) == 20 * S
    assert report["warnings"] == []


def test_the_sentence_names_the_victim_the_time_the_resource_and_the_holder(store):
    report, verdict = explain(store, "lock")
    assert verdict["text"] == (
        "victim (tid 1) on lock was stalled for 2.80s on the lock /locks/7, held by holder (pid 2), "
        "which was computing."
    )
    assert pick(report["stalls"][:1], "resource_kind", "resource", "evidence", "culprit_pid", "ongoing") == [
        ("file_lock", "/locks/7", "call", 2, False)
    ]
    assert [row["name"] for row in report["culprits"]] == ["holder", "hog"]


def test_one_short_wait_for_a_cpu_is_no_verdict(store):
    assert explain(store, "one_burst")[1]["status"] == "healthy"


def test_a_range_beside_a_stall_is_not_blamed_for_it(store):
    _, verdict = explain(store, "bursts", tids=[1], since=T0 + 2 * S, until=T0 + 5 * S)
    assert verdict["status"] == "healthy"


def test_a_processs_shares_leave_out_its_idle_threads(store):
    report, verdict = explain(store, "idle_threads", pids=[1])
    assert "of 20.0s (50.0%)" in verdict["text"]
    assert pick(report["causes"][-1:], "name", "ns", "share") == [("idle threads", 20 * S - MS, None)]
    assert sum(row["ns"] for row in report["causes"]) == 40 * S


def test_an_idle_thread_that_a_starved_one_wakes_once_is_unclear(store):
    _, verdict = explain(store, "woken_once")
    assert (
        verdict["status"] == "unclear"
        and "slept in futex for 3.00s until job (pid 2) woke it" in verdict["text"]
    )


def test_a_request_is_followed_to_a_host_whose_clock_is_hours_wrong(store):
    _, verdict = explain(store, "client")
    assert pick([verdict], "status", "name", "culprit_host") == [("stalled", "holder", "server_hours_ahead")]
    assert "/locks/7" in verdict["steps"][0]


def test_a_client_and_its_server_on_another_host_are_one_incident(store):
    found = answer("incidents", store, Selection(["client", "server_*"], since=T0))
    causes = [
        (row["name"], sorted(row["hosts"])) for row in found["incidents"] if row["relation"] != "silent"
    ]
    assert causes == [("holder", ["client", "server_hours_ahead"])]


def test_a_long_poll_of_another_host_is_no_stall(store):
    assert explain(store, "poller")[1]["status"] == "unclear"


def test_a_peer_with_no_collector_is_named_by_its_address(store):
    _, verdict = explain(store, "alone")
    assert pick([verdict], "status", "kind", "name", "culprit_host") == [
        ("stalled", "remote", "10.0.0.2:80", None)
    ]


def test_with_no_filter_sleepers_are_listed_among_the_starved(store):
    report = answer("why", store, Selection(hosts=["lock", "client", "one_burst", "siblings"]))
    assert pick(report["stalls"], "host", "relation") == [
        ("siblings", "own"),
        ("lock", "neighbour"),
        ("client", "lock"),
    ]
    alone = answer("why", store, Selection(hosts=["client"]))
    assert pick(alone["verdict"], "comm", "name") == [("victim", "holder")]


def test_the_view_has_one_row_for_a_stall_and_none_for_what_may_be_idleness(store):
    rows = store.query(
        "SELECT host, duration_ns, name FROM stalls WHERE tid = 1 AND host IN ('lock', 'woken_once')"
    )
    assert pick(rows, "host", "duration_ns", "name") == [("lock", 2800 * MS, "holder")]


def test_the_command_prints_the_sentence_the_steps_and_what_to_try(cli):
    printed = cli("why", "--host", "client", "--tid", 1, "--table", "verdict").out.partition("\n\n")[0]
    starts = [line[:9] for line in printed.splitlines() if not line.startswith("   ")]
    assert (starts[0], starts[-3:]) == ("victim (t", ["  server ", "  holder ", "Try: Have"])
