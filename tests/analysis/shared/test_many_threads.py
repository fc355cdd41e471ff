import re
import shlex

import pytest

from tests.analysis.synthetic import MS, Run, life, stored, thief, thread


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """One process with 5,001 workers, all but one of which exit in the first window."""
    workers = [
        thread(n, "worker", thieves=[thief(9000, "hog", (n % 4000) * MS)], pid=7) for n in range(1, 5002)
    ]
    exits = [life(n, "worker", pid=7, exited_after_ns=5000 * MS) for n in range(2, 5002)]
    run = (
        Run("db 1")
        .window(0, thread_windows=workers, thread_lives=exits)
        .window(1, thread_windows=workers[:1])
    )
    with stored(tmp_path_factory.mktemp("many"), [run]) as store:
        yield store


def test_the_advice_past_the_limit_works(cli):
    refused = cli("why", "--pid", 7)
    assert (
        refused.status == 2 and "5,001 threads match, and one explanation covers at most 5,000" in refused.err
    )
    narrower = shlex.split(re.search(r"Add (.*) for the one", refused.err)[1])
    assert narrower == ["--host", "db 1", "--tid", "4099"]
    assert cli("why", "--pid", 7, *narrower).status == 0
    assert cli.json("thieves", "--pid", 7, "--by", "comm")["threads"][0]["threads"] == 5001


def test_threads_that_ended_before_the_range_do_not_count(cli):
    assert cli("why", "--pid", 7, "--since", "2026-03-01T03:00:10").status == 0
