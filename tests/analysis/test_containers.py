"""Pods and containers, by the names that their hosts gave."""

import pytest

from tests.analysis.synthetic import Run, S, pick, stored, taken_by, thief, thread

UID = "1b2c3d4e-0000-4111-8222-33334444555"
WEB, REPORT = (f"/kubepods/burstable/pod{UID}{n}/{str(n) * 64}" for n in (1, 2))
BACKUP, NAMELESS = (f"/system.slice/docker-{letter * 64}.scope" for letter in "ab")
NAMES = [
    {"cgroup": WEB, "namespace": "shop", "pod": "web-0", "container": "server"},
    {"cgroup": REPORT, "namespace": "batch", "pod": "web-report", "container": "cruncher"},
    {"cgroup": BACKUP, "container": "backup"},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    run = Run("node1")
    thieves = [
        thief(2, "java", 6 * S, cgroup=REPORT),
        thief(3, "tar", S, cgroup=BACKUP),
        thief(4, "sh", S // 2, cgroup=NAMELESS),
    ]
    threads = [
        thread(1, "nginx", thieves, cgroup=WEB, run_ns=S),
        thread(2, "java", [taken_by("throttled", 4 * S, REPORT)], cgroup=REPORT, run_ns=6 * S),
        thread(3, "tar", cgroup=BACKUP, run_ns=S),
    ]
    run.window(-1000, container_names=NAMES)  # hours before the range
    for number in range(60):
        run.window(number, thread_windows=threads)
    with stored(tmp_path_factory.mktemp("containers"), [run]) as opened:
        list(opened.rolling_up(everything=True))
        yield opened


@pytest.mark.parametrize("source", ["rows", "rollups"])
def test_thieves_have_names_beside_their_ids(cli, source):
    rows = cli.json("thieves", "--pod", "web-0", "--source", source, "--by", "cgroup")["thieves"]
    assert pick(rows, "unit", "unit_name") == [
        (f"pod {UID}2/222222222222", "pod batch/web-report/cruncher"),
        ("container aaaaaaaaaaaa", "container backup"),
        ("container bbbbbbbbbbbb", "container bbbbbbbbbbbb"),
    ]


@pytest.mark.parametrize(
    ("filters", "comms"),
    [
        ("--namespace shop", {"nginx"}),
        ("--namespace *", {"nginx", "java"}),
        ("--pod web-*", {"nginx", "java"}),
        ("--pod batch/*", {"java"}),
        ("--pod web-* --namespace batch", {"java"}),
        ("--container backup --container server", {"tar", "nginx"}),
        ("--container * --cgroup system.slice", {"tar"}),
    ],
)
def test_filters(cli, filters, comms):
    assert {row["comm"] for row in cli.json("thieves", *filters.split())["threads"]} == comms


def test_sentences_and_series_use_the_names(cli):
    assert "pod batch/web-report/cruncher" in cli(
        "why", "--namespace", "shop", "--table", "verdict"
    ).out.replace("\n", " ")
    assert "quota of pod batch/web-report/cruncher" in cli.json("why", "--comm", "java")["verdict"][0]["text"]
    assert "pod shop/web-0/server" in str(cli.json("trend", "--by", "service"))


def test_a_name_that_nothing_has_points_to_the_view(cli):
    result = cli("thieves", "--pod", "db")
    assert result.status == 1 and "--pod 'db'" in result.err and "view `containers`" in result.err
    rows = cli.json("sql", "SELECT namespace, container FROM containers ORDER BY container")["rows"]
    assert pick(rows, "namespace", "container") == [("", "backup"), ("batch", "cruncher"), ("shop", "server")]


def test_too_many_containers_are_refused(cli, monkeypatch):
    monkeypatch.setattr("stallscope.analysis.shared.scope._MOST_CONTAINED", 1)
    result = cli("thieves", "--namespace", "*")
    assert result.status == 2 and "More than 1 containers match" in result.err
