import pytest

from tests.analysis.incidents.written import PROBES, locked
from tests.analysis.synthetic import Run, S, pick, stored, thief, thread

pytestmark = pytest.mark.slow

DB = "/system.slice/db.service"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    runs = [Run("a", probes=PROBES), Run("b", probes=PROBES)]
    stall = {key: value for key, value in locked(0, 3, "cron", "backup", 3).items() if key != "begins"}
    for number in (0, 1, 3):
        lost = [thief(9, "hog", number * S)]
        threads = [
            thread(1, "reader", lost, run_ns=S, cgroup=f"{DB}/readers"),
            thread(2, "writer", run_ns=2 * S, blocked_ns=S, cgroup=DB),
        ]
        runs[0].window(number, thread_windows=threads)
        runs[1].window(
            number, thread_windows=[thread(3, "cron", run_ns=S)], stall_windows=[stall] * (number == 1)
        )
    with stored(tmp_path_factory.mktemp("trend"), runs) as opened:
        yield opened


def test_hosts_have_their_steps_and_a_gap_has_none(cli):
    found = cli.json("trend")
    assert pick(found["totals"], "name", "stolen_share", "worst_stall_ns", "workload") == [
        ("b", 0, 3 * S, "cron"),
        ("a", 4 / 13, None, "reader"),
    ]
    steps = [(row["time"][17:19], row["stolen_share"]) for row in found["steps"] if row["name"] == "a"]
    assert steps == [("00", 0), ("10", 0.25), ("30", 0.5)]
    assert [line.split()[-1] for line in cli("trend").out.splitlines()[-2:]] == ["▁!▁", "▁▆▇"]


def test_a_service_is_its_unit_or_else_its_name_and_rollups_give_the_same(cli, store):
    expected = [("cron", 3 * S, 0), ("db.service", 13 * S, 3 * S)]
    assert (
        pick(cli.json("trend", "--by", "service")["totals"], "name", "runnable_ns", "blocked_ns") == expected
    )
    list(store.rolling_up(everything=True))
    rolled = cli.json("trend", "--by", "service", "--source", "rollups")
    assert pick(rolled["totals"], "name", "runnable_ns", "blocked_ns") == expected
    assert {row["duration_ns"] for row in rolled["steps"]} == {300 * S}
