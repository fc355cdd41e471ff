"""docs/sql.md: its recipes give the right answers, and its views are the real ones."""

import re
import time
from datetime import UTC
from pathlib import Path

import pytest

from stallscope.common.times import DAY, HOUR, iso_time
from stallscope.schemas.views import public_views
from tests.analysis.synthetic import MS, T0, WINDOW, Run, S, cpu, irq, probe, stored, thief, thread

PAGE = (Path(__file__).parents[3] / "docs/sql.md").read_text()
SECTIONS = dict(re.findall(r"^### (.+?)\n(.*?)(?=^##|\Z)", PAGE, re.DOTALL | re.MULTILINE))
TODAY = time.time_ns() // DAY * DAY
BAD_HOUR = TODAY - 3 * DAY + 14 * HOUR


def add(run, start, *thieves, run_ns=5 * S, sent=None, irq_ns=0, health=None):
    postgres = thread(1, "postgres", thieves, run_ns=run_ns, longest_wait_ns=40 * MS)
    lane = {"local": "10.0.0.1", "peer": "10.0.0.2", "send_msg": sent}
    run.window(
        (start - T0) // WINDOW,
        health,
        thread_windows=[postgres, thread(2, "other", [thief(3, "make", 9 * S)])],
        cpu_windows=[cpu(0, [irq("mlx5", [irq_ns])]), cpu(1)],
        rds_windows=[lane | {"tos": tos} for tos in (0, 4) if sent],
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    db1, db2 = Run("db1", [probe("sched"), probe("rds")]), Run("db2")
    sshd = thief(9, "sshd", S)
    add(db1, TODAY - 9 * DAY, sshd, run_ns=S // 10)  # worse, but too long ago
    add(db1, BAD_HOUR - HOUR, thief(9, "sshd", 9 * MS), run_ns=MS)  # worse, but hardly awake
    add(db1, BAD_HOUR, thief(9, "sshd", 5 * S), sent=3000, irq_ns=3 * S)
    add(db1, BAD_HOUR + WINDOW, sshd, sent=1000, irq_ns=S)
    add(db1, BAD_HOUR + HOUR, sshd, irq_ns=20 * MS)
    add(db2, TODAY - DAY, sshd, health={"losses": [{"probe": "sched", "name": "ring_full", "count": 7}]})
    # The date on the page is T0's day.
    old, new = Run("old"), Run("new")
    add(old, T0 - 2 * DAY, sshd, thief(5, "job-17", S))
    add(old, T0, sshd, thief(5, "job-18", S), thief(6, "scanner", 2 * S))
    add(old, T0 + DAY, thief(6, "scanner", S))
    add(new, T0, sshd)
    with stored(tmp_path_factory.mktemp("recipes"), [db1, db2, old, new]) as store:
        list(store.rolling_up(everything=True))
        yield store


def clock(ns):
    return iso_time(ns, UTC)[:19]


ANSWERS = {
    "The worst hour of the last week": [
        ("db1", clock(BAD_HOUR), 0.375, 40),
        ("db2", clock(TODAY - DAY), 0.167, 40),
    ],
    "New thieves since a date": [("old", "scanner", clock(T0), 3)],
    "RDS rate against IRQ load": [
        ("db1", clock(BAD_HOUR - HOUR), 0, 0),
        ("db1", clock(BAD_HOUR), 400, 0.1),
        ("db1", clock(BAD_HOUR + HOUR), 0, 0.001),
    ],
    "How much of the week was observed": [("db2", 10, 7, 0), ("db1", 40, 0, 0)],
    "A service's months, day by day": [(clock(T0 - 3 * HOUR), 2, 0.333), (clock(T0 + 21 * HOUR), 1, 0.167)],
    "Its worst neighbours of a quarter": [
        ("scanner", 3, clock(T0)),
        ("sshd", 2, clock(T0)),
        ("job-18", 1, clock(T0)),
    ],
}


@pytest.mark.parametrize("title", [title for title, text in SECTIONS.items() if "```sql" in text])
def test_recipe(cli, title):
    rows = cli.json("sql", re.search(r"```sql\n(.*?)```", SECTIONS[title], re.DOTALL)[1])["rows"]
    to_the_second = [tuple(v[:19] if isinstance(v, str) else v for v in row.values()) for row in rows]
    assert to_the_second == ANSWERS[title]


def test_the_page_has_every_public_view_and_column():
    documented = {
        title.strip("`"): re.findall(r"^\| `(\w+)` \|", text, re.MULTILINE)
        for title, text in SECTIONS.items()
        if title.startswith("`")
    }
    assert documented == {view.name: list(view.comments) for view in public_views()}
