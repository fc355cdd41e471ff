"""Each host here is one case: twelve windows of ten seconds, with any fault in windows 6 to 8."""

from functools import partial

import pytest

from stallscope.analysis.rds import suspects
from tests.analysis.rds.written import ACTIVE, failing, host, lane, printed, tcp
from tests.analysis.synthetic import MS, Run, S, cpu, irq, pick, stored, thief, thread

pytestmark = pytest.mark.slow

A, B, C = "10.0.0.1", "10.0.9.2", "10.0.9.3"
ib, stream = partial(lane, A, B), partial(tcp, A, B)
SILENT = {"ib_xmit": 0, "send_cqe": 0, "cqe_timed": 0, "cqe_wait_ns": 0}
FAULT = "2026-03-01T03:01:00", "2026-03-01T03:01:30"


def during(usual, *fault):
    return [*[usual] * 6, *(fault * 3)[:3], *[usual] * 3]


def stuck(local, peer, tos=0, **columns):
    return [
        lane(local, peer, tos, **SILENT, queued=500, stuck_ns=n * 10 * S, connected=0, **columns)
        for n in (1, 2, 3)
    ]


FAULTY = {
    "stuck": ("not_transmitting", during(ib(), *stuck(A, B))),
    "printed-stuck": ("not_transmitting", during(printed(A, B, 9, 9, 9, 9), printed(A, B, 9, 9, 0, 0))),
    "uncompleted": ("no_completions", during(ib(), ib(send_cqe=0, cqe_timed=0))),
    "growing": ("growing_queue", during(stream(), *(stream(unacked=n) for n in (200, 400, 600)))),
    "congested": ("congested", during(ib(), ib(sent=0, blocked_senders=3, congested_senders=3))),
    "blocked": ("blocked", during(stream(), stream(sent=0, blocked_senders=1, unacked=26))),
    "flapping": ("reconnects", during(ib(), ib(reconnects=2, retransmits=9))),
    "failing": ("errors", during(ib(**failing("EAGAIN", 5)), ib(**failing("ENOBUFS", 300)))),
    "slower-than-before": ("slow", during(ib(), ib(delay_ns=400 * MS))),
    "slower-over-tcp": ("slow", during(stream(), stream(unacked=90))),
}
HEALTHY = {
    "steady": [ib()] * 12,
    "gone-idle": [*[ib()] * 6, *[[]] * 6],
    "receive-only": [ib(sent=0, send_xmit=1, send_cqe=120)] * 12,
    "tcp": [stream()] * 12,
    "printed-tcp": [printed(A, B, 1000, 1154, 0, 0)] * 12,
    "unsignalled": during(ib(), ib(sent=4, send_cqe=0, cqe_timed=0)),
    "fragmented": [ib(ib_xmit=9000, send_cqe=60)] * 12,
    "connecting": [ib(queued=40, stuck_ns=S, **SILENT), *[ib()] * 11],
    "bulk": during(ib(), *(ib(sent=90_000, unacked=n, delay_ns=150 * MS) for n in (200, 400, 800))),
    "one-slow-window": [*[ib()] * 6, ib(delay_ns=S), *[ib()] * 5],
    "always-far": [ib(delay_ns=200 * MS)] * 12,
    "polling": [ib(**failing("EAGAIN", 400))] * 12,
    "signalled": during(ib(), ib(**failing("EINTR", 400))),
}


def starved_sender():
    run = Run("starved", probes=ACTIVE)
    senders = [{"pid": 101, "comm": "lms0", "count": 1000, "bytes": 1}]
    for number, row in enumerate(during(ib(), *stuck(A, B, senders=senders, workers=[{"tid": 102}]))):
        threads = [
            thread(1, "lms0", [thief(9, "backup", 6 * S)]),
            thread(2, "kworker/u8:1", [thief(9, "backup", 10 * MS)], kernel_thread=True),
            thread(3, "bystander", [thief(9, "backup", 9 * S)]),
        ]
        cpus = [cpu(0), cpu(1, [irq("mlx5_comp0", [S])])]
        run.window(number, rds_windows=[row], thread_windows=threads, cpu_windows=cpus)
    return run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    runs = [host(name, *windows) for name, (_, windows) in FAULTY.items()]
    runs += [host(name, *windows) for name, windows in HEALTHY.items()]
    runs += [
        host("odd-lane", *[[ib(0), ib(1), ib(2, delay_ns=300 * MS)]] * 12),
        host("odd-peer", *[[ib(), lane(A, C, delay_ns=300 * MS)]] * 12),
        host("db1", *during(lane("10.1.0.1", "10.1.0.9"), *stuck("10.1.0.1", "10.1.0.9"))),
        host("db2", *during(lane("10.1.0.2", "10.1.0.19"), *stuck("10.1.0.2", "10.1.0.19"))),
        Run("cell9", ACTIVE).window(0, rds_addresses=[{"address": "10.1.0.9"}, {"address": "10.1.0.19"}]),
        host("cut-off", *during([], *map(list, zip(stuck(A, B), stuck(A, C), strict=True)))),
        host("twice", ib(reconnects=1), *[ib()] * 10, ib(reconnects=1)),
        starved_sender(),
    ]
    with stored(tmp_path_factory.mktemp("findings"), runs) as opened:
        yield opened


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_with_its_connection_and_time(cli, name):
    report = cli.json("rds", "--stalls", "--host", name)
    (finding,) = report["findings"]
    assert finding["kind"] == FAULTY[name][0]
    assert (finding["start"][:19], finding["end"][:19]) == FAULT and not finding["ongoing"]
    assert set(pick(report["evidence"], "host", "local", "peer", "tos")) == {(name, A, B, 0)}


def test_healthy_connections_raise_nothing(cli):
    hosts = [word for name in HEALTHY for word in ("--host", name)]
    assert cli.json("rds", "--stalls", *hosts)["evidence"] == []
    assert "No send stall was found" in cli("rds", "--stalls", *hosts).out


def test_a_lane_or_peer_that_was_always_slow_stands_out_from_its_siblings(cli):
    evidence = cli.json("rds", "--stalls", "--host", "odd-*")["evidence"]
    assert pick(evidence, "host", "peer", "tos") == [("odd-lane", B, 2), ("odd-peer", C, 0)]
    assert "300ms to get through, against 1.00ms for the other lanes" in evidence[0]["summary"]
    assert "this host's other peers" in evidence[1]["summary"]
    assert cli.json("rds", "--stalls", "--host", "odd-*", "--slower-than", "1s")["findings"] == []


def test_the_past_before_the_range_is_the_reference(cli):
    report = cli.json("rds", "--stalls", "--host", "slower-than-before", "--since", "..".join(FAULT))
    assert pick(report["findings"], "kind", "ongoing") == [("slow", True)]


def test_hosts_that_stall_toward_one_peer_name_it_once(cli):
    (finding,) = cli.json("rds", "--stalls", "--host", "db?")["findings"]
    assert (finding["hosts"], finding["peers"]) == (["db1", "db2"], ["cell9"])
    assert cli("rds", "--stalls", "--host", "db?").out.count("cell9") == 1


def test_a_host_that_stalls_toward_all_its_peers_is_one_finding(cli):
    assert pick(cli.json("rds", "--stalls", "--host", "cut-off")["findings"], "peers") == [([B, C],)]
    assert pick(cli.json("rds", "--stalls", "--host", "cut-off", "--peer", C)["findings"], "peers") == [
        ([C],)
    ]


def test_separate_times_are_separate_findings(cli, monkeypatch):
    assert len(cli.json("rds", "--stalls", "--host", "twice")["findings"]) == 2
    assert cli.json("rds", "--stalls", "--host", "twice", "--top", 1)["omitted"] == {"findings": 1}
    monkeypatch.setattr(suspects, "MOST_WINDOWS", 1)
    report = cli.json("rds", "--stalls", "--host", "twice")
    assert pick(report["findings"], "ongoing") == [(True,)] and "Only the latest" in report["warnings"][0]


def test_the_scheduler_says_who_held_up_the_senders(cli):
    rows = cli.json("rds", "--stalls", "--host", "starved")["scheduler"]
    assert pick(rows, "role", "wait_ns", "lost_share", "top_thief") == [
        ("senders", 18 * S, 0.6, "backup"),
        ("workers", 30 * MS, 0.001, "backup"),
        ("interrupts", None, 0.1, "mlx5_comp0"),
    ]
    assert "most of all by backup" in rows[0]["summary"] and "too little" in rows[1]["summary"]


def test_missing_scheduler_data_clears_nobody(cli):
    rows = cli.json("rds", "--stalls", "--host", "stuck")["scheduler"]
    assert pick(rows, "wait_ns", "summary") == [(None, "no scheduler data for this time")]
