"""Real collectors, a real broker with TLS and a real aggregator, on this kernel."""

import os
import pwd
import re
import shlex
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from stallscope.collector.privileged import confinement
from stallscope.schemas.batch import Batch, Header, encode
from stallscope.schemas.columns import Retention
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.captures import CAPTURE_SPANS
from stallscope.schemas.tables.rds import RDS_ADDRESSES
from stallscope.transport.subjects import subject
from tests.collector.recorder.processes import children, contend, status
from tests.tracing import Recording, running, stallscope, wait_until
from tests.transport.servers import Broker, free_port

pytestmark = pytest.mark.kernel

OUTAGE_S = float(os.environ.get("STALLSCOPE_TEST_OUTAGE_S", 3))


class Fleet(Recording):
    def __init__(self, directory, broker):
        super().__init__(directory / "store")
        self.broker, self.spool, self.port = broker, directory / "spool", free_port()

    def environment(self, who):
        return {**os.environ, **self.broker.environment(who)}

    def capture(self, *options, who="operator", status=0):
        return stallscope(
            "capture", *options, "--store", self.store, env=self.environment(who), status=status
        )

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}/metrics") as answer:
            lines = answer.read().decode().splitlines()
        pairs = (line.removeprefix("stallscope_").rsplit(" ", 1) for line in lines if line[0] != "#")
        return {name: float(value) for name, value in pairs}

    def catch_up(self):
        query = f"SELECT 1 FROM health WHERE toUnixTimestamp64Nano(time) > {time.time_ns()}"
        wait_until(lambda: self.sql(query), "a later window")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    with Broker(directory / "broker", tls=True) as broker:
        fleet = Fleet(directory, broker)
        options = ["--host", "a", "--window", "1s", "--triggers", "off", "--recorder-bytes", "256MB"]
        options += ["--spool", fleet.spool, "--user", "nobody", "--metrics", fleet.port]
        with (
            running("aggregate", "--store", fleet.store, env=fleet.environment("aggregator")),
            running("collect", *options, env=fleet.environment("a")) as fleet.collector,
        ):
            yield fleet


def test_a_stall_before_the_capture_is_in_the_timeline_and_nothing_was_stored_until_then(fleet, tmp_path):
    fleet.catch_up()
    assert fleet.sql("SELECT 1 FROM thread_intervals UNION ALL SELECT 1 FROM cpu_spans") == []
    assert fleet.metrics()['published_batches_total{tier="detail"}'] == 0
    victim, hog = contend(0.5)

    printed = fleet.capture("--host", "a", "--next", "200ms", "--wait", "2m").stdout
    assert re.search(r"^a +shipped ", printed, re.M)
    (capture,) = wait_until(lambda: fleet.report("captures")["captures"], "the capture")
    assert capture["cause"] == "request" and capture["id"] in printed
    suggested = shlex.split(printed.splitlines()[-1])[1:]
    stallscope(*suggested, "--pid", victim["pid"], cwd=tmp_path)
    assert (tmp_path / "capture.html").read_text().lower().startswith("<!doctype html")
    span = f"{capture['since']}..{capture['until']}"
    switches = fleet.report("timeline", "--since", span, "--pid", victim["pid"])["switches"]
    assert any(row["tid"] == victim["pid"] and row["wait_ns"] for row in switches)
    # Any task may come between the two at first, so every switch is read.
    switches = fleet.report("timeline", "--since", span, "--pid", victim["pid"], "--top", 0)["switches"]
    assert any((row["tid"], row["next_tid"]) == (victim["pid"], hog["pid"]) for row in switches)
    (stored,) = fleet.sql(
        f"""SELECT sum(duration_ns) AS ns FROM sched_intervals
        WHERE pid = {victim["pid"]} AND state IN ('wait', 'unknown')"""
    )
    assert stored["ns"] >= 0.98 * victim["wait_ns"]
    assert fleet.report("captures", capture["id"], "--pin")["captures"][0]["pinned"]
    assert fleet.metrics()['captures_total{cause="request"}'] == 1


def test_another_hosts_rds_stall_captures_this_one_as_its_peer(fleet):
    def publish(host, run, table, **record):
        header = Header(host, run, table.tier, 0, Retention.SUMMARY, 0)
        rows = Rows.from_records(table, [{"time": time.time_ns(), **record}])
        fleet.broker.publish(host, subject(table.tier, host), encode(Batch(header, [rows])))

    (found,) = wait_until(lambda: fleet.sql("SELECT any(run) AS run FROM health HAVING run > 0"), "a window")
    publish("a", found["run"], RDS_ADDRESSES, address="192.0.2.1")
    wait_until(lambda: fleet.sql("SELECT 1 FROM rds_addresses WHERE address = '192.0.2.1'"), "the address")
    publish("b", 1, CAPTURE_SPANS, id="5ca1e", cause="rds", peers=[{"address": "192.0.2.1"}])
    query = (
        "SELECT id, cause, name, duration_ns > 0 AS some FROM captures WHERE host = 'a' AND cause = 'peer'"
    )
    assert wait_until(lambda: fleet.sql(query), "it") == [
        {"id": "5ca1e", "cause": "peer", "name": "b", "some": 1}
    ]


def test_a_host_cannot_start_a_capture_and_silence_is_explained(fleet):
    assert "may not publish" in fleet.capture(who="b", status=1).stderr
    assert "No host answered" in fleet.capture("--host", "b", "--wait", "100ms", status=1).stderr


def test_the_collector_holds_no_privilege_but_its_priority(fleet):
    pid, nobody = fleet.collector.process.pid, pwd.getpwnam("nobody")
    tasks = os.listdir(f"/proc/{pid}/task")
    assert len(tasks) > 1
    for found in (status(pid, task) for task in tasks):
        assert (found["Uid"], found["Gid"]) == ([str(nobody.pw_uid)] * 4, [str(nobody.pw_gid)] * 4)
        assert (found["Groups"], found["NoNewPrivs"]) == ([], ["1"])
        assert {int(found[f"Cap{kind}"][0], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert {os.getpriority(os.PRIO_PROCESS, int(task)) for task in tasks} == {-20}
    assert (fleet.spool.stat().st_uid, fleet.spool.stat().st_mode & 0o777) == (nobody.pw_uid, 0o700)


def test_the_keeper_holds_few_capabilities_and_no_network(fleet):
    (keeper,) = children(fleet.collector.process.pid)
    found = status(keeper)
    names = ("BPF", "PERFMON", "SYSLOG", "SYS_ADMIN", "SYS_RESOURCE", "DAC_READ_SEARCH")
    allowed = sum(1 << getattr(confinement, name) for name in names)
    assert all(not int(found[f"Cap{kind}"][0], 16) & ~allowed for kind in ("Prm", "Eff", "Bnd"))
    assert (found["NoNewPrivs"], found["Seccomp"]) == (["1"], ["2"])
    assert int(found["Seccomp_filters"][0]) == int(status(os.getpid())["Seccomp_filters"][0]) + 1
    names = ("BPF", "SYS_PTRACE", "CHECKPOINT_RESTORE", "DAC_READ_SEARCH", "SETUID", "SETGID", "KILL")
    for_stacks = sum(1 << getattr(confinement, name) for name in names)
    looks, service = (
        status(keeper, task) for task in os.listdir(f"/proc/{keeper}/task") if int(task) != keeper
    )
    for thread in (looks, service):
        assert not int(thread["CapPrm"][0], 16) & ~for_stacks
        assert thread["Seccomp_filters"] == found["Seccomp_filters"]
    held = set()
    for link in Path(f"/proc/{keeper}/fd").iterdir():
        with suppress(FileNotFoundError):  # an iterator comes and goes
            held.update(re.findall(r"^socket:\[(\d+)", os.readlink(link)) * (int(link.name) > 2))
    unnamed = {
        line.split()[6] for line in Path("/proc/net/unix").read_text().splitlines() if len(line.split()) == 7
    }
    assert held <= unnamed and len(held) in (2, 3)  # two to the collector, and one to an unwinder


def test_metrics_show_events_probes_and_the_recorder(fleet):
    wait_until(lambda: fleet.metrics()["events_total"], "a window")
    found = fleet.metrics()
    assert found['probe_active{probe="sched"}'] == 1 and found['lost_total{cause="spool_summary"}'] == 0
    assert 0 <= found["recorder_bytes"] <= found["recorder_limit_bytes"] == 256 * 2**20


def test_totals_traced_while_the_broker_is_down_match_the_kernels(fleet):
    fleet.broker.kill()
    truth = contend(OUTAGE_S)
    assert fleet.metrics()['spool_batches{tier="summary"}'] >= 1
    fleet.broker.start()
    fleet.catch_up()
    (stolen,) = fleet.sql("SELECT sum(steal_ns) AS ns FROM cpu_time")
    report = fleet.report("thieves", *(word for kernel in truth for word in ("--pid", kernel["pid"])))
    for kernel in truth:
        (ours,) = (row for row in report["threads"] if row["pid"] == kernel["pid"])
        print(f"ours: {ours}\nthe kernel's: {kernel}")
        on_cpu, unknown = ours["run_ns"] + ours["irq_ns"], ours["unknown_ns"]
        assert 0.98 * kernel["on_cpu_ns"] - unknown <= on_cpu <= 1.02 * kernel["on_cpu_ns"] + stolen["ns"]
        assert 0.98 * kernel["wait_ns"] - unknown <= ours["wait_ns"] <= 1.02 * kernel["wait_ns"]
        assert unknown < 0.1 * kernel["wait_ns"]
    assert fleet.report("hosts", "--host", "a")["hosts"][0]["lost_batches"] == 0
