"""Each case has hosts of its own, in one store."""

import random
import shlex
import time
from collections import defaultdict

import pytest

from stallscope.analysis.shared.selection import Selection
from tests.analysis.incidents.written import host, locked, shift_to, stall, starved, step, throttled
from tests.analysis.rds import written as rds
from tests.analysis.reports import answer
from tests.analysis.synthetic import T0, S, pick, stored

pytestmark = pytest.mark.slow

DB, DAY = "/system.slice/db.service", 86_400
HOSTILE = "\x1b[31m<b>\n'x"


def one_cause():
    for number in range(3):
        theirs = {"thief_cgroup": f"/docker/{str(number) * 64}"}
        victims = [
            starved(20, 3 + number, f"worker{n}", f"backup-{number}", n, DB, **theirs) for n in (1, 2, 3)
        ]
        yield host(f"one{number}", [*victims, starved(70, 2, "cron", f"backup-{number}", 4, **theirs)])


def both_ends():
    """A stopped server, a deadlock and a slow request each have records that name different culprits."""
    stopped = [step(2, "cache", "stopped", resource="SIGSTOP"), step(3, "kill", "causing")]
    payer, refunder = (
        step(n, name, "locking", resource_kind="futex") for n, name in ((4, "payer"), (5, "refunder"))
    )
    busy = step(7, "search", "computing")
    stalls = [
        stall(10, 6, stopped, "stopped", evidence="call"),
        stall(
            10, 5, [step(1, "web", "requesting"), *stopped], "stopped", 1, evidence="request", role="client"
        ),
        stall(30, 4, [payer, refunder, payer | {"doing": "deadlocked"}], "deadlock", 1, evidence="call"),
        stall(30, 4.1, [refunder, payer, refunder | {"doing": "deadlocked"}], "deadlock", 1, evidence="call"),
        stall(50, 2, [busy], "own", evidence="request", role="server"),
        stall(50, 3, [step(6, "shop", "requesting"), busy], "peer", evidence="request", role="client"),
    ]
    return host("ends", stalls)


def unknown_holder():
    waiter = step(1, "db", "locking", resource_kind="futex")
    client = stall(20, 3, [step(2, "web", "requesting"), waiter], "peer", evidence="request", role="client")
    alone = stall(
        80, 2, [step(3, "solo", "locking", resource_kind="futex")], "lock", evidence="call", kind="futex"
    )
    return host("unknown", [locked(20, 3, "db", "backup"), client, alone])


def meant_to_wait():
    stalls = [
        starved(10, 50, "indexer", "db", nice=19),
        throttled(10, 40, "report", "/batch.slice/report.service"),
        starved(10, 30, "cc1", "cc1", 2),
        throttled(80, 1.5, "api", "/system.slice/api.service", evidence="request", role="server"),
        starved(80, 1.2, "shop", "miner", 3),
    ]
    return host("batch", stalls)


def small():
    together = [starved(20, 0.6, "pool", "tick", n) for n in range(1, 9)]
    apart = [starved(5 + 60 * n, 0.6, "rare", "blip") for n in range(2)]
    return host("small", [*together, *apart, starved(30, 9, "poller", "server", stalled=False)])


def recurring():
    return host("recurring", [starved(2 + 5 * n, 0.2, "cache", "bursts") for n in range(10)])


def going_on():
    first = locked(95, 5, "app", "hung", ongoing=True)
    return host("hang", [first, *(first | dict.fromkeys(("span_ns", "lost_ns"), n * S) for n in (15, 25))])


def with_a_past():
    nightly = [starved(20 - days * DAY, 4, "db", "backup", cgroup=DB) for days in range(4)]
    others = [starved(20 - DAY, 4, "web", "scanner", 2), starved(50, 2, "db", "scanner", cgroup=DB)]
    # Too small, and too long ago, to count.
    faint = [
        starved(40 - DAY, 0.3, "db", "scanner", cgroup=DB),
        starved(-9 * DAY, 4, "db", "scanner", cgroup=DB),
    ]
    return host("past", [*nightly, *others, *faint])


def rds_hosts():
    for number in (1, 2):
        lane = rds.lane(f"10.0.0.{number}", "10.0.0.9")
        stuck = lane | {"ib_xmit": 0, "send_cqe": 0, "queued": 500, "stuck_ns": 9 * S}
        yield rds.host(f"rds{number}", *[lane] * 6, stuck, stuck, *[lane] * 3, stuck, lane)
    for name, ends, calm in (("link1", ("10.0.1.1", "10.0.1.2"), 7), ("link2", ("10.0.1.2", "10.0.1.1"), 6)):
        lane = rds.lane(*ends)
        stuck = lane | {"ib_xmit": 0, "send_cqe": 0, "queued": 500, "stuck_ns": 9 * S}
        yield rds.host(name, *[lane] * calm, stuck, stuck, lane)


def at_random(seed):
    chance = random.Random(seed)
    return [
        starved(
            chance.randrange(0, 280_000) / 1000,
            chance.choice([0.11, 0.3, 0.45, 0.9, 1, 7]),
            chance.choice("ab"),
            chance.choice("xyz"),
            chance.randrange(1, 4),
        )
        for _ in range(chance.randrange(60))
    ]


RANDOM = {f"random{seed}": at_random(seed) for seed in range(12)}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    runs = [*one_cause(), both_ends(), unknown_holder(), meant_to_wait(), small(), recurring(), going_on()]
    runs += [with_a_past(), *rds_hosts(), host("hostile", [locked(20, 2, HOSTILE, HOSTILE)])]
    runs += [host(name, stalls, [0, 29]) for name, stalls in RANDOM.items()]
    with stored(tmp_path_factory.mktemp("incidents"), runs) as opened:
        yield opened


def listed(store, hosts, since=T0, **options):
    selection = Selection([hosts], since=since, until=options.pop("until", None), top=0)
    return answer("incidents", store, selection, **options)["incidents"]


def test_one_cause_is_one_row_across_threads_services_and_hosts(store):
    (row,) = listed(store, "one*")
    assert row == row | {
        "since": "2026-03-01T03:00:20+00:00",
        "until": "2026-03-01T03:01:12+00:00",
        "ongoing": False,
        "new": True,
        "hosts": ["one2", "one1", "one0"],
        "service": "db.service",
        "services": ["db.service", "cron"],
        "name": "backup-2",
        "relation": "neighbour",
        "stalls": 12,
        "worst_ns": 5 * S,
        "lost_ns": 42 * S,
    }
    assert row["text"].endswith(
        "the neighbour backup-2 (pid 190) (the worst of 12 stalls in 2 services on 3 hosts)."
    )
    assert [each["id"] for each in listed(store, "one0", T0 + 60 * S)] == [row["id"]] == ["91810401e5"]


def test_a_clients_record_and_its_servers_are_of_one_incident(store):
    assert pick(listed(store, "ends"), "name", "relation", "stalls") == [
        ("cache", "stopped", 2),
        ("payer", "deadlock", 2),
        ("search", "peer", 2),
    ]


def test_a_holder_that_only_the_servers_record_names_takes_in_its_clients(store):
    assert pick(listed(store, "unknown"), "services") == [(["db", "web"],), (["solo"],)]


def test_work_that_is_meant_to_wait_ranks_last(store):
    assert pick(listed(store, "batch"), "service", "background") == [
        ("api.service", False),
        ("shop", False),
        ("indexer", True),
        ("report.service", True),
        ("cc1", True),
    ]


def test_short_stalls_add_up_only_one_after_another_within_a_minute(store, cli):
    assert cli("incidents", "--host", "small").out == (
        "No incidents on small, 2026-03-01 03:00:00 to 03:02:00 UTC (2.00min).\n"
    )
    assert pick(listed(store, "recurring"), "stalls", "worst_ns") == [(10, S // 5)]
    assert len(listed(store, "small", threshold=S // 2)) == 2


def test_a_hang_is_one_stall_and_goes_on(store):
    assert pick(listed(store, "hang"), "stalls", "lost_ns", "ongoing") == [(1, 25 * S, True)]


def test_it_is_chronic_only_by_that_services_own_past(store):
    found = pick(listed(store, "past"), "name", "new", "earlier_hours")
    assert found == [("scanner", True, 0), ("backup", False, 3)]


def test_rds_findings_toward_one_peer_are_one_row(store):
    (row,) = listed(store, "rds*")
    assert pick([row], "name", "relation", "stalls") == [("10.0.0.9", "rds", 4)]
    assert row["text"].startswith("2 hosts stalled toward 10.0.0.9") and " rds --stalls " in row["command"]


def test_a_link_that_stalls_both_ways_is_one_row_and_keeps_the_id_of_the_first_way(store):
    (row,) = listed(store, "link*")
    assert (row["name"], sorted(row["hosts"])) == ("link1", ["link1", "link2"])
    assert row["text"].startswith("link2 stalled toward link1") and "The way back" in row["text"]
    assert [each["id"] for each in listed(store, "link*", until=T0 + 70 * S)] == [row["id"]]


def test_its_command_gives_the_same_culprit_and_names_stay_text(cli):
    printed = cli("incidents", "--host", "hostile").out
    assert "\x1b" not in printed and len(printed.splitlines()) == 5
    _, report, *options = shlex.split(printed.splitlines()[-1])
    assert cli.json(report, *options)["verdict"][0]["name"] == HOSTILE


def test_one_incident_has_its_victims(cli):
    found = cli.json("incidents", "--host", "one*", "--id", "91810401e5", "--service", "db*")
    assert pick(found["victims"], "host", "stalls") == [("one2", 3), ("one1", 3), ("one0", 3)]
    assert "There is no incident 'gone'" in cli("incidents", "--id", "gone").err


def test_the_sums_are_those_of_the_minutes_that_reach_the_threshold(store):
    expected = defaultdict(lambda: [0, 0, 0])
    for name, stalls in RANDOM.items():
        minutes = defaultdict(list)
        for row in stalls:
            minutes[row["name"], row["comm"], (row["begins"] + row["span_ns"]) // (60 * S)].append(row)
        for (culprit, service, _), rows in minutes.items():
            stalled = {
                ms for r in rows for ms in range(r["begins"] // 10**6, (r["begins"] + r["span_ns"]) // 10**6)
            }
            if len(stalled) >= 1000:
                sums, lost = expected[name, culprit, service], [row["lost_ns"] for row in rows]
                sums[:] = sums[0] + len(rows), sums[1] + sum(lost), max(sums[2], *lost)
    found = answer("incidents", store, Selection(["random*"], since=T0, top=0), table="victims")
    names = dict(pick(found["incidents"], "id", "name"))
    assert len(expected) > 30 and expected == {
        (row["host"], names[row["id"]], row["service"]): [row["stalls"], row["lost_ns"], row["worst_ns"]]
        for row in found["victims"]
    }


def test_a_host_that_stops_reporting_is_an_incident_and_many_at_once_are_one(store):
    now = time.time_ns()

    def heard(name, seconds_ago, ended=False, behind_ns=0):
        last = now - seconds_ago * S - behind_ns
        (batch,) = host(
            name, windows=[-1], ended=ended, shift_ns=shift_to(last), clock_offset_ns=last
        ).batches
        return batch, last, last + behind_ns

    hosts = [heard("quiet-well", -600), heard("quiet-dead", 7200), heard("quiet-stopped", 600, ended=True)]
    hosts += [heard("quiet-retired", 8 * DAY), heard("quiet-slow-clock", -600, behind_ns=1200 * S)]
    hosts += [heard(f"quiet-rack{number}", 300 + 5 * number) for number in range(6)]
    batches, sent, received = zip(*hosts, strict=True)
    store.insert(batches, sent_ns=sent, received_ns=received)
    found = listed(store, "quiet-*", now - 900 * S)
    assert [(row["relation"], sorted(row["hosts"]), row["ongoing"]) for row in found] == [
        ("silent", ["quiet-dead"], True),
        ("silent", [f"quiet-rack{number}" for number in range(6)], True),
    ]
    assert pick(listed(store, "quiet-dead", now - 900 * S), "id") == pick(found[:1], "id")
