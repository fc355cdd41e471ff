"""Each case is a host `NAME` that sends to a host `NAME-peer`, with its fault in windows 26 to 28 of 30."""

import pytest

from tests.analysis.rds.written import ACTIVE, failing, gappy, lane
from tests.analysis.synthetic import MS, WINDOW, Run, S, cpu, irq, pick, stored, taken_by, thief, thread

pytestmark = pytest.mark.slow

FAULT, PORT = range(26, 29), 4000
READER = {"pid": 102, "tid": 102, "comm": "lms", "port": PORT, "ns": 9 * S}
# Another socket's reader has left a message for longer.
BYSTANDER = {"pid": 109, "tid": 109, "comm": "other", "port": PORT + 1, "ns": 500 * S}
WAITED = {"pid": 101, "tid": 101, "port": PORT, "congested": True, "ns": 9 * S}
CONGESTED = {"sent": 3, "blocked_ns": 9 * S, "congested_ns": 9 * S, "blocked": [WAITED]}
REFUSED = failing("ENOBUFS", 900) | {"blocked": [WAITED | {"ns": 0}]}
GAPS = gappy(*[80 * MS] * 20)
STARVED = thread(2, "lms", [thief(3, "backup", 9 * S)], run_ns=100 * MS)


def worker(comm, longest_ms, *thieves):
    return thread(7, comm, thieves, kernel_thread=True, longest_wait_ns=longest_ms * MS)


# The sender's lane, the peer's threads, and more.
CASES = {
    "starved": (CONGESTED, [STARVED], {}),
    "twice": (
        CONGESTED,
        [STARVED],
        {"windows": (2, 3, 4, *FAULT), "otherwise": [thread(2, "lms", run_ns=9 * S)]},
    ),
    "refused": (REFUSED, [STARVED], {}),
    "stopped": (CONGESTED, [], {"reader": {"stopped": True}}),
    "throttled": (CONGESTED, [thread(2, "lms", [taken_by("throttled", 8 * S, "/db.slice")])], {}),
    "computing": (CONGESTED, [thread(2, "lms", run_ns=9 * S)], {}),
    "idle": (CONGESTED, [], {}),
    "untraced": (CONGESTED, [], {"cpus": []}),
    "hogged": (GAPS, [worker("ksoftirqd/1", 80, thief(4, "encoder", 1500 * MS))], {}),
    "flooded": (GAPS, [], {"cpus": [cpu(1, [irq("eth9", [MS] * 9000, 9)])]}),
    # Short waits make no long gaps, however many, and another CPU's make none.
    "jostled": (GAPS, [worker("ksoftirqd/1", 4, thief(4, "encoder", 5 * S))], {}),
    "elsewhere": (GAPS, [worker("ksoftirqd/0", 80, thief(4, "encoder", 5 * S))], {}),
    # The reader is starved, but that is not why sends fail or the link is slow.
    "too-large": (failing("EMSGSIZE", 900) | {"blocked": [WAITED | {"ns": 60 * MS}]}, [STARVED], {}),
    "far": ({"delay_ns": 400 * MS, "blocked": [WAITED | {"ns": 60 * MS}]}, [STARVED], {}),
    # The sender is not held up, as with one request at a time.
    "unread": ({}, [STARVED], {}),
    "unwanted": ({}, [], {}),
}
EXPECTED = {
    "starved": ("backup", "neighbour", 103, "lms (pid 102) on starved-peer was waiting for a CPU behind the"),
    "refused": ("backup", "neighbour", 103, "sends failed, because the reader lms"),
    "stopped": ("lms", "stopped", 102, "was stopped"),
    "throttled": ("/db.slice", "quota", None, "was throttled by the CPU quota of db.slice"),
    "computing": ("lms", "peer", 102, "was computing"),
    "idle": ("lms", "peer", 102, "was idle"),
    "untraced": ("lms", "peer", 102, "was doing something that was not recorded"),
    "hogged": (
        "encoder",
        "neighbour",
        104,
        "ksoftirqd/1, which handles the completions on CPU 1 of hogged-peer",
    ),
    "flooded": (
        "eth9",
        "interrupt",
        None,
        "CPU 1 of flooded-peer, which handles the completions, was held up",
    ),
}


def pair(number, name):
    fault, threads, more = CASES[name]
    here, there = f"10.0.{number}.1", f"10.0.{number}.2"
    sender, peer = Run(name, probes=ACTIVE), Run(f"{name}-peer", probes=ACTIVE)
    handlers = [{"side": "receive", "cpu": 1, "irq": 40, "name": "mlx5_comp1", "samples": 60}]
    for window in range(30):
        is_fault = window in more.get("windows", FAULT)
        sending = lane(here, there, **gappy() | {"blocked_ns": 0} | (fault if is_fault else {}))
        asleep = [{"syscall": "sendmsg" if is_fault else "poll", "sleep_ns": WINDOW - 400 * MS}]
        own = thread(1, "lgwr", run_ns=400 * MS, sleeps=asleep)
        sender.window(window, rds_windows=[sending], thread_windows=[own], cpu_windows=[cpu(0)])
        receiving = lane(there, here, sent=0, recv_msg=1000, arrived_msg=1000, handlers=handlers)
        if is_fault and fault is not GAPS:
            unread = [READER | more.get("reader", {}), *[BYSTANDER] * bool(fault)]
            receiving |= {"longest_unread_ns": 9 * S, "unread": unread}
        cpus = more.get("cpus", [cpu(1)]) if is_fault else [cpu(1)]
        theirs = threads if is_fault else more.get("otherwise", [])
        peer.window(window, rds_windows=[receiving], thread_windows=theirs, cpu_windows=cpus)
    return sender, peer


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    runs = [run for number, name in enumerate(CASES) for run in pair(number, name)]
    with stored(tmp_path_factory.mktemp("holdups"), runs) as opened:
        yield opened


@pytest.mark.parametrize("name", EXPECTED)
def test_the_culprit_is_found_on_a_host_that_is_not_selected(cli, name):
    (finding,) = cli.json("rds", "--stalls", "--host", name)["findings"]
    *culprit, words = EXPECTED[name]
    assert pick([finding], "name", "relation", "culprit_pid", "culprit_host") == [(*culprit, f"{name}-peer")]
    assert words in finding["summary"]


@pytest.mark.parametrize("name", ["jostled", "elsewhere"])
def test_waits_that_cannot_explain_the_gaps_blame_nobody(cli, name):
    assert pick(cli.json("rds", "--stalls", "--host", name)["findings"], "kind", "name") == [("gaps", None)]


@pytest.mark.parametrize(("name", "kind"), [("too-large", "errors"), ("far", "slow")])
def test_a_moment_of_congestion_does_not_put_another_fault_on_the_reader(cli, name, kind):
    assert pick(cli.json("rds", "--stalls", "--host", name)["findings"], "kind", "name") == [(kind, None)]


def test_a_reader_is_judged_by_the_windows_in_which_its_messages_lay(cli):
    """The sender was held up twice, and in between the reader computed."""
    (verdict,) = cli.json("why", "--host", "twice", "--comm", "lgwr")["verdict"]
    assert (verdict["name"], verdict["since"][11:19]) == ("backup", "03:00:00")


def test_unread_messages_are_a_finding_only_if_their_reader_was_held_up_and_no_sender_says_so(cli):
    hosts = [word for name in ("unread", "unwanted", "starved") for word in ("--host", f"{name}*")]
    assert sorted(
        pick(cli.json("rds", "--stalls", *hosts)["findings"], "kind", "hosts", "peers", "name")
    ) == [
        ("congested", ["starved"], ["starved-peer"], "backup"),
        ("unread", ["unread-peer"], ["unread"], "backup"),
    ]


@pytest.mark.parametrize("filters", [("--comm", "lgwr"), ("--tid", "101"), ()])
def test_why_finds_a_short_stall_of_a_sender_and_follows_it(cli, filters):
    report = cli.json("why", "--host", "starved", *filters)
    for row in (report["verdict"][0], report["stalls"][0]):
        assert pick(
            [row], "name", "relation", "culprit_host", "culprit_pid", "resource_kind", "resource"
        ) == [
            ("backup", "neighbour", "starved-peer", 103, "socket", "10.0.0.1 to 10.0.0.2 tos 0 (congested)")
        ]


def test_one_culprit_on_several_hosts_is_one_incident(cli):
    (incident,) = cli.json("incidents", "--host", "starved", "--host", "refused")["incidents"]
    assert (incident["name"], sorted(incident["hosts"])) == ("backup", ["refused", "starved"])
