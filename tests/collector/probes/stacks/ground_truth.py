"""What must hold for the workloads on any kernel."""

from pathlib import Path

from tests.collector.probes.stacks.workloads import SUBMITS

WORKLOADS = ["/usr/bin/python3", "-I", "-S", str(Path(__file__).with_name("workloads.py"))]


def has_frame(row, part):
    return any(part in frame for frame in row["frames"])


def check_counts(recording, voluntary):
    rows = recording.report("stacks", "--comm", "appender", "--state", "blocked", "--top", 0)["stacks"]
    # The kernel also counts the switch of the exit.
    assert abs(sum(row["count"] for row in rows) - (voluntary["appender"] - 1)) <= 2
    inside = [row for row in rows if row["syscall"] == "io_submit"]
    assert sum(row["count"] for row in inside) >= SUBMITS // 10
    assert "block I/O" in {row["reason"] for row in inside}
    for row in inside:
        assert row["frames"][0] == "__schedule" and has_frame(row, "io_submit") and not has_frame(row, "bpf")


def check_sleeps_after_io_submit(recording):
    rows = recording.report("stacks", "--comm", "once", "--top", 0)["stacks"]
    assert all(has_frame(row, "io_submit") for row in rows if row["syscall"] == "io_submit")
    (elsewhere,) = [row for row in rows if row["reason"] == "child process"]
    assert (elsewhere["syscall"], elsewhere["count"]) == ("clone", 5)


def check_all_blocked_time_is_there(recording):
    assert not recording.sql(
        """SELECT comm, time, t.blocked_ns, s.blocked FROM thread_time AS t FULL JOIN (
            SELECT thread, time, sum(blocked_ns) AS blocked FROM stacks GROUP BY ALL) AS s
        USING (thread, time) WHERE t.blocked_ns != s.blocked"""
    )
