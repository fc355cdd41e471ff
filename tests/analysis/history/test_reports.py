"""Reports from rollups: the same figures as from rows, and honest about what rollups lack."""

import re
import time
from pathlib import Path

import pytest

from stallscope import analysis
from stallscope.schemas.rollups import ROLLUPS
from tests.analysis.history.generated import HOUR, generated_run, scattered
from tests.analysis.synthetic import T0, WINDOW, S, pick, stored, thief, thread

pytestmark = pytest.mark.slow

HOURS = 11
# Its edges cut a period each.
RANGE = f"--since={(T0 + 7 * WINDOW) // S}..{(T0 + (HOURS * HOUR - 11) * WINDOW) // S}"
STALLED_AT = 3 * HOUR + 40
APART = 5 * HOUR + 1, 5 * HOUR + 200  # two periods of one hour


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    edges = [6, 7, 8, HOURS * HOUR - 12, HOURS * HOUR - 11, *APART]
    free = [n for n in scattered(0, 60, HOURS) if not STALLED_AT - 30 < n < STALLED_AT + 30]
    runs = [generated_run(f"db{n}", n, {*edges, *free[3 * n :]}) for n in range(3)]
    for number in (STALLED_AT, STALLED_AT + 1):
        pool = [thread(20, "pool", [thief(30, "hog", 9 * S)], run_ns=S), thread(21, "pool", run_ns=S)]
        runs[1].window(number, thread_windows=pool)
    with stored(tmp_path_factory.mktemp("history"), []) as store:
        late = [runs[0].batches.pop(20), runs[2].batches.pop()]
        starts = [T0 + number * WINDOW for number in APART]
        late += [batch for batch in runs[1].batches if batch.tables[0]["time"][0] in starts]
        runs[1].batches = [batch for batch in runs[1].batches if batch.tables[0]["time"][0] not in starts]
        store.insert([batch for run in runs for batch in run.batches])
        list(store.rolling_up(everything=True))
        store.insert(late)
        yield store


def both(cli, *command):
    rows, rollups = (cli.json(*command, RANGE, "--top=0", f"--source={s}") for s in ("rows", "rollups"))
    assert (rows["range"].pop("source"), rollups["range"].pop("source")) == ("rows", "hourly rollups")
    return rows, rollups


def rounded(value):
    """Floats are summed in another order."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items() if key != "trend"}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value


@pytest.mark.parametrize(
    "command",
    [
        "thieves --by=comm",
        "thieves --by=cgroup --comm=db --label=rack=r0",
        "compare --comm=db",
        "irqs --per-cpu",
        "workqueues",
        "rds",
        "rds --interval=2h --by=host",
    ],
)
def test_rollups_and_the_newest_rows_give_what_rows_do(cli, command):
    rows, rollups = both(cli, *command.split())
    assert rounded(rollups) == rounded(rows)


def test_stacks_keep_their_time_and_count(cli):
    rows, rollups = both(cli, "stacks")
    assert rollups["reasons"] == rows["reasons"] and rollups["stacks"] == rows["stacks"]


def test_threads_of_one_name_are_together_and_keep_an_id_only_if_they_share_it(cli):
    rows, rollups = both(cli, "thieves", "--host=db1")
    by_name = {row["comm"]: row for row in rollups["threads"]}
    assert pick([by_name["db"], by_name["web"]], "pid", "tid", "threads") == [(None, None, 3), (104, 104, 1)]
    assert by_name["db"]["wait_ns"] == sum(row["wait_ns"] for row in rows["threads"] if row["comm"] == "db")
    assert rollups["relations"] == rows["relations"]
    shown = cli("thieves", RANGE, "--source=rollups").out
    assert "from hourly rollups" in shown and "threads of one name are together" in shown


def test_a_fleets_top_rows_are_found_in_two_passes_with_the_same_result(cli):
    top, whole = (cli.json("thieves", RANGE, f"--top={n}", "--source=rollups") for n in (1, 0))
    for table in ("threads", "thieves"):
        assert top[table] == whole[table][:1] and top["omitted"][table] == len(whole[table]) - 1


def test_a_start_that_is_so_long_ago_takes_in_its_whole_period(cli):
    ago = f"--since={time.time_ns() // S - T0 // S - 200}s"
    starts = [cli.json("irqs", ago, f"--source={source}")["range"]["since"] for source in ("rollups", "rows")]
    assert starts[0] <= "2026-03-01T03:01:00+00:00" < starts[1]


def test_why_splits_the_same_time(cli):
    rows, rollups = both(cli, "why", "--comm=db")
    fields = "kind", "name", "relation", "ns"
    assert pick(rollups["causes"], *fields) == pick(rows["causes"], *fields)
    assert rollups["verdict"][0]["threads"] == rows["verdict"][0]["threads"] == 9


def test_why_finds_one_threads_bad_seconds_in_hours_of_rollups(cli):
    rows, rollups = (cli.json("why", RANGE, "--top=1", f"--source={s}") for s in ("rows", "rollups"))
    assert rollups["verdict"] == rows["verdict"]
    assert pick(rollups["verdict"], "host", "tid", "name", "lost_ns") == [("db1", 120, "hog", 18 * S)]


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("thieves", "hourly rollups"),
        (f"thieves --since={T0 // S}..{T0 // S + 7200}", "5-minute rollups"),
        (f"thieves --since={T0 // S}..{T0 // S + 120}", "rows"),
        ("thieves --by=thread", "rows"),
        ("thieves --pid=101", "rows"),
        ("rds --interval=10m", "5-minute rollups"),
        ("rds --interval=7m", "rows"),
    ],
)
def test_a_range_of_many_rows_is_read_from_the_coarsest_source_that_answers(
    cli, monkeypatch, command, source
):
    monkeypatch.setattr("stallscope.analysis.shared.sources.MANY_ROWS", 100)
    name, *options = command.split()
    assert cli.json(name, RANGE, *options)["range"]["source"] == source


def test_few_rows_are_read_as_they_are_and_ids_are_refused_rollups(cli):
    assert cli.json("thieves", RANGE)["range"]["source"] == "rows"
    refused = cli("thieves", "--tid=101", "--source=rollups")
    assert refused.status == 2 and "keep threads by name" in refused.err


@pytest.mark.parametrize("most", [1, 3])  # the store has four dirty spans of periods, in three of hours
def test_very_many_dirty_spans_are_read_as_one(cli, monkeypatch, most):
    monkeypatch.setattr("stallscope.analysis.shared.sources._MOST_SPANS", most)
    rows, rollups = both(cli, "irqs")
    assert rounded(rollups) == rounded(rows)


def test_each_query_on_a_table_with_rollups_can_take_the_condition_that_chooses_a_grain():
    """It goes at the start of the next WHERE. Without it, every time would count three times."""
    for path in Path(analysis.__file__).parent.glob("*/sql/*.sql"):
        text = re.sub(r"--.*", "", path.read_text())
        assert not re.search(r"\bAS (period|minutes)\b", text), path
        assert not re.search(rf"\bJOIN ({'|'.join(ROLLUPS)})\b", text), path
        for found in re.finditer(rf"\bFROM ({'|'.join(ROLLUPS)})\b(.*?)(\bWHERE |\Z)", text, re.DOTALL):
            if path.stem != "all_labels":  # which always reads rows
                assert found[3] and not re.search(r"\b(FROM|GROUP|AS \w+\s+(INNER|LEFT))\b", found[2]), path
                condition = re.split(r"\b(?:GROUP|ORDER|UNION|WINDOW)\b", text[found.end() :])[0]
                while (outer := re.sub(r"\([^()]*\)", "", condition)) != condition:
                    condition = outer
                assert " OR " not in re.split(r"[()]", condition)[0], path
