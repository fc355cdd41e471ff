import pytest

from tests.analysis.stacks.conftest import HOSTILE
from tests.analysis.synthetic import MS, S, pick

IO_SUBMIT = ("stacks", "--syscall", "io_submit")


def test_equal_stacks_merge_across_hosts_and_offsets(cli):
    report = cli.json(*IO_SUBMIT)
    assert pick(report["stacks"], "state", "reason", "count", "off_cpu_ns", "hosts") == [
        ("blocked", "inode lock", 100, 1600 * MS, ["db2", "db1"]),
        ("blocked", "no stack: rate cap", 5, 200 * MS, ["db1"]),
        ("blocked", "block I/O", 2, 3 * S, ["db1"]),
        ("preempted", "preempted", 1, 100 * MS, ["db1"]),
    ]
    assert report["stacks"][0]["frames"] == ["__schedule", "down_write", "ext4_file_write_iter", "submit"]
    assert pick(report["stacks"][1:2], "stack", "frames") == [(None, [])]
    assert any("rate cap" in warning for warning in report["warnings"])
    assert any("not recorded on plain" in warning for warning in report["warnings"])


def test_the_top_by_time_leaves_the_reasons_whole(cli):
    report = cli.json(*IO_SUBMIT, "--sort", "time", "--top", 1)
    assert (pick(report["stacks"], "reason"), report["omitted"]) == ([("block I/O",)], {"stacks": 3})
    assert sum(row["count"] for row in report["reasons"]) == 108


def test_offsets_part_what_symbols_merge(cli):
    rows = cli.json("stacks", "--reason", "inode*", "--offsets")["stacks"]
    assert [row["frames"][2] for row in rows] == [f"ext4_file_write_iter+0x{n} [ext4]" for n in (3, 9)]


@pytest.mark.parametrize(
    ("filters", "count"),
    [(("--state", "preempted"), 1), (("--pid", 102), 3), (("--cgroup", "db", "--host", "db2"), 40)],
)
def test_filters(cli, filters, count):
    assert sum(row["count"] for row in cli.json("stacks", *filters)["stacks"]) == count


def test_events_are_put_together_from_their_pieces(cli):
    report = cli.json("stacks", "--events", "--comm", "db")
    assert pick(report["events"], "time", "tid", "reason", "off_cpu_ns", "ended") == [
        ("2026-03-01T03:00:01+00:00", 101, "block I/O", 1005 * MS, True),
        ("2026-03-01T03:00:03+00:00", 101, "inode lock", 2 * S, False),
    ]
    assert "no detail: db1 for 5.00s, db2 for 10.0s" in report["warnings"][-1]
    text = cli("stacks", "--events", "--sort", "time", "--top", 1).out
    assert (
        "03:00:03.000000" in text and ">2.00s" in text and "down_write" in text and "io_schedule" not in text
    )


def test_the_table_fits_and_names_stay_text(cli):
    text = cli("stacks").out
    assert "100 times, 1.60s off the CPU (longest 30.0ms), blocked in io_submit: inode lock" in text
    assert "2 hosts: db2, db1" in text and "\\n\\x1b[31m" in text
    assert all(len(line) <= 100 and line.isprintable() for line in text.splitlines())
    assert cli.json("stacks", "--syscall", "fsync")["stacks"][0]["frames"] == [HOSTILE]


def test_folded_holds_every_stack_from_the_outermost_frame(cli):
    assert cli(*IO_SUBMIT, "--format", "folded", "--top", 1).out.splitlines() == [
        "[blocked];[no stack: rate cap] 200000000",
        "[blocked];submit;ext4_file_write_iter;down_write;__schedule 1600000000",
        "[blocked];submit;io_schedule;__schedule 3000000000",
        "[preempted];submit;io_schedule;__schedule 100000000",
    ]


def test_stacks_past_the_limit_keep_their_weight(cli, monkeypatch):
    monkeypatch.setattr("stallscope.analysis.stacks.request.MOST_ROWS", 1)
    result = cli(*IO_SUBMIT, "--format", "folded", "--sort", "count")
    assert result.out.splitlines()[1:] == ["[smaller stacks] 8"] and "Only 1 stacks" in result.err


@pytest.mark.parametrize(
    ("asked", "status", "said"),
    [
        ("--syscall io_sumbit", 2, "Did you mean io_submit?"),
        ("--events --format html", 2, "Drop one"),
        ("--syscall futex --state sleep", 1, "--stacks default,futex:sleep"),
        ("--state sleep", 1, "--stacks default,sleep"),
        ("--syscall sendmsg", 0, "--stacks default,sendmsg"),
        ("--syscall io_uring_enter --state sleep", 0, "--stacks default,io_uring_enter"),
        ("--host plain", 1, "--probes"),
        ("--host db2 --events", 1, "--detail always"),
        ("--comm dbb", 1, "Did you mean 'db'?"),
    ],
)
def test_what_cannot_be_answered_says_what_would_help(cli, asked, status, said):
    result = cli("stacks", *asked.split())
    assert (result.status, said in result.err) == (status, True), result.err


def test_the_view_has_frames_as_arrays(store):
    rows = store.query(
        "SELECT stack IS NULL AS lost, length(frames) AS depth FROM stacks WHERE count IN (2, 5)"
    )
    assert sorted(pick(rows, "lost", "depth")) == [(0, 3), (1, 0)]
