"""Each thing that a thread can wait on, here and in guests. Each culprit is known by construction."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.store import open_store
from tests.analysis.reports import answer, side_by_side
from tests.tracing import Recording, is_selected, on_oldest_kernel, stallscope, tracing, wait_until

MECHANISMS = ("/usr/bin/python3", "-I", "-S", str(Path(__file__).with_name("mechanisms.py")))
# The resource's kind, the relation, the evidence, and words of the sentence. The culprit is the `holder`.
EXPECTED = {
    "flock": ("file_lock", "lock", "call", "which was sleeping on a timer"),
    "posix_lock": ("file_lock", "lock", "call", "held by holder"),
    "ofd_lock": ("file_lock", "lock", "call", "held by holder"),
    "inherited_lock": ("file_lock", "lock", "call", "held by holder"),
    "polled_lock": ("file_lock", "lock", "call", "held by holder"),
    "flock_deadlock": ("file_lock", "deadlock", "call", "in a deadlock with holder"),
    "mutex": ("futex", "lock", "call", "on a mutex, held by holder"),
    "mutex_deadlock": ("futex", "deadlock", "call", "in a deadlock with holder"),
    "contained_deadlock": ("futex", "deadlock", "call", "in a deadlock with holder"),
    "tcp_request": ("socket", "peer", "request", "on a request to {address}, because holder"),
    "tcp6_request": ("socket", "peer", "request", "on a request to {address}, because holder"),
    "unix_request": ("socket", "peer", "request", "on a request to {address}, because holder"),
    "full_socket": ("socket", "peer", "call", "to {address}, read by holder"),
    "full_pipe": ("pipe", "pipe", "call", "read by holder"),
    "unread_child": ("pipe", "deadlock", "call", "on its child's exit, in a deadlock with holder"),
    "udp_request": ("socket", "peer", "request", "on a request to {address}, because holder"),
    "stopped": ("stopped", "stopped", "call", "with SIGSTOP"),
    "traced": ("stopped", "stopped", "call", "stopped by the tracer holder"),
}
IN_GUESTS = {
    "frozen": ("stopped", "stopped", "call", "with the freezer"),
    "inode_lock": ("kernel_lock", "lock", "call", "on the kernel's inode lock, held by holder"),
}
OF_MEMORY = {
    "memory_limit": ("the limit of /memory_limit.service", "/memory_limit.service"),
    "dirty_throttling": ("dirty throttling", "holder"),
    "compaction": ("compaction", "memory compaction"),
    "swap_in": ("swap-in", "swap"),
}


def explained(store, played):
    def explain(facts):
        assert "error" not in facts, facts
        selection = Selection(tids=[facts["victim"]], since=facts["since"], until=facts["until"])
        report = answer("why", opened, selection)
        facts["verdict"], facts["culprits"] = report["verdict"][0], report["culprits"]
        facts["requests_seen"] = opened.query(
            """SELECT role, sum(count) AS count, max(longest_ns) AS longest FROM request_time
            WHERE endpoint = {address:String} GROUP BY role ORDER BY role""",
            {"address": facts.get("address", "none")},
        )
        print(facts["verdict"]["text"])
        return facts

    with open_store(str(store)) as opened:
        return side_by_side(explain, played)


def check(name, facts):
    verdict, (kind, relation, evidence, words) = facts["verdict"], (EXPECTED | IN_GUESTS)[name]
    said = [
        verdict[key] for key in ("status", "resource_kind", "relation", "evidence", "name", "culprit_tid")
    ]
    assert said == ["stalled", kind, relation, evidence, "holder", facts["holder"]], verdict["text"]
    assert words.format(**facts) in verdict["text"]
    if kind == "file_lock":
        assert verdict["resource"].removesuffix(".other") == facts["path"]
    if "requests" in facts:
        assert [(row["role"], row["count"]) for row in facts["requests_seen"]] == [
            ("client", facts["requests"]),
            ("server", facts["requests"]),
        ]
        assert all(row["longest"] > 2.4e9 for row in facts["requests_seen"])


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mechanisms")
    with tracing(folder) as recording:
        played = json.loads(subprocess.check_output([*MECHANISMS, folder, *EXPECTED, "sibling_workers"]))
    return explained(recording.store, played)


@pytest.mark.kernel
@pytest.mark.parametrize("name", EXPECTED)
def test_on_this_kernel(here, name):
    check(name, here[name])


@pytest.mark.kernel
def test_a_forked_worker_is_own_and_another_program_of_its_name_is_a_neighbour(here):
    facts = here["sibling_workers"]
    assert (facts["verdict"]["relation"], facts["verdict"]["culprit_pid"]) == ("own", facts["holder"])
    relations = {row["pid"]: row["relation"] for row in facts["culprits"] if row["name"] == "worker"}
    assert relations == {facts["holder"]: "own", facts["stranger"]: "neighbour"}


@pytest.fixture(scope="module")
def in_guest(request, traced_guest):
    names = [*EXPECTED, *IN_GUESTS, *OF_MEMORY, "asked_for_compaction"]
    names = [name for name in names if is_selected(request, name)]
    traced_guest.wait_until_on_time()
    done = traced_guest.guest.run([*MECHANISMS, "/tmp", *names])
    return explained(traced_guest.recording().store, json.loads(done.stdout))


@pytest.mark.guest
@pytest.mark.thorough
@on_oldest_kernel
@pytest.mark.parametrize("name", [*EXPECTED, *IN_GUESTS])
def test_in_a_guest(in_guest, name):
    check(name, in_guest[name])


@pytest.mark.guest
@pytest.mark.thorough
@on_oldest_kernel
@pytest.mark.parametrize("name", OF_MEMORY)
def test_a_wait_for_memory_says_of_what_sort(in_guest, name):
    verdict = in_guest[name]["verdict"]
    said = [verdict[key] for key in ("status", "relation", "resource_kind", "resource", "name")]
    assert said == ["stalled", "memory", "memory", *OF_MEMORY[name]], verdict["text"]


@pytest.mark.guest
@pytest.mark.thorough
@on_oldest_kernel
@pytest.mark.parametrize("name", ["asked_for_compaction"])
def test_one_that_asks_the_kernel_to_compact_is_not_waiting_for_memory(in_guest, name):
    verdict = in_guest[name]["verdict"]
    assert "memory" not in (verdict["relation"], verdict["resource_kind"]), verdict["text"]


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("inspect", "relation"), [("mine", "deadlock"), ("off", "lock"), ("another's", "lock")]
)
def test_memory_is_read_only_as_far_as_inspect_allows(tmp_path, inspect, relation):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as another:
        who = {"mine": f"pid:{os.getpid()}", "off": "off", "another's": f"pid:{another.pid}"}[inspect]
        with tracing(tmp_path, "--inspect", who) as recording:
            played = json.loads(subprocess.check_output([*MECHANISMS, tmp_path, "mutex_deadlock"]))
    (facts,) = explained(recording.store, played).values()
    owner = facts["holder"] if relation == "deadlock" else None
    assert [facts["verdict"][key] for key in ("status", "relation", "culprit_tid")] == [
        "stalled",
        relation,
        owner,
    ]


@pytest.mark.kernel
def test_redact_stores_no_path_and_no_address(tmp_path):
    with tracing(tmp_path, "--redact") as recording:
        played = json.loads(
            subprocess.check_output([*MECHANISMS, tmp_path, "flock", "tcp_request", "unix_request"])
        )
    for facts in explained(recording.store, played).values():
        assert (facts["verdict"]["culprit_pid"], facts["verdict"]["resource"]) == (facts["holder"], None)
    stored = json.dumps(
        [Recording(recording.store).sql(f"SELECT * FROM {t}_windows") for t in ("stall", "request")]
    )
    assert not any(text in stored for text in (tmp_path.name, "127.0.0.1", "mechanisms-"))


HUNG_BEFORE = """
import fcntl, socket, sys, time
if sys.argv[1] == "serve":
    listener = socket.create_server(("127.0.0.1", 0))
    if "holding" in sys.argv:
        fcntl.flock(file := open(sys.argv[2], "a"), fcntl.LOCK_EX)
    print(listener.getsockname()[1], flush=True)
    peer, _ = listener.accept()
    peer.recv(1)
    fcntl.flock(open(sys.argv[2], "a"), fcntl.LOCK_EX)
else:
    peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=100)
    time.sleep(0.1)
    peer.send(b"?")
    peer.recv(1)
"""


@pytest.mark.kernel
def test_live_explains_a_hang_that_began_before_it(tmp_path):
    started, lock = [], tmp_path / "lock"

    def start(*words):
        started.append(subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE))
        return started[-1]

    try:
        holder = start(sys.executable, "-c", HUNG_BEFORE, "serve", lock, "holding")
        holder.stdout.readline()
        server = start(sys.executable, "-c", HUNG_BEFORE, "serve", lock)
        client = start(sys.executable, "-c", HUNG_BEFORE, int(server.stdout.readline()))
        wait_until(lambda: f" {server.pid} " in Path("/proc/locks").read_text(), "the server to block")
        time.sleep(0.1)
        report = json.loads(stallscope("why", "--pid", client.pid, "--live", "3s", "--format", "json").stdout)
    finally:
        for process in started:
            process.kill()
            process.communicate()
    (verdict,) = report["verdict"]
    said = [verdict[key] for key in ("status", "relation", "culprit_pid", "ongoing")]
    assert said == ["stalled", "lock", holder.pid, True], verdict["text"]
    assert str(lock) in verdict["steps"][0]
