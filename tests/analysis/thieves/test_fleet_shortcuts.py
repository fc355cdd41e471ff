"""The ways in which `thieves` reads less of a large fleet give the answer that reading everything does."""

import random

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.thieves.result import By
from tests.analysis.reports import answer
from tests.analysis.synthetic import MS, Run, life, stored, taken_by, thief, thread

pytestmark = pytest.mark.slow


def random_run(host, rng):
    def ns():
        return rng.randrange(1, 40) * 10 * MS  # coarse, so that there are ties

    def victim(number):
        taken = [thief(n, f"task{n % 2}", ns(), pid=100 + n // 2) for n in rng.sample(range(1, 8), 3)]
        taken += [thief(0, "fold", ns(), pid=rng.choice([0, 101]), cgroup=rng.choice("ab"))]
        taken += [taken_by(rng.choice(["irq", "softirq"]), ns(), "x"), taken_by("wakeup", ns())]
        return thread(number, "db" if number > 1 else rng.choice(["db", "sh"]), taken, run_ns=ns(), pid=101)

    run = Run(host).window(0, thread_lives=[life(30, "db"), life(31, "sh")])
    for window in (1, 2):
        run.window(window, thread_windows=[victim(1), victim(2), thread(3, "sh", [thief(1, "db", ns())])])
    return run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = random.Random(1)
    runs = [random_run(host, rng) for host in ("h*", *(f"h{n}" for n in range(11)))]
    with stored(tmp_path_factory.mktemp("shortcuts"), runs) as store:
        yield store


@pytest.mark.parametrize("by", [By.THREAD, By.PROCESS, By.HOST])
def test_two_passes(store, by):
    top, everything = (
        answer("thieves", store, Selection(top=count), by=by, table="thieves") for count in (4, 0)
    )
    assert top["relations"] == everything["relations"]
    for table in ("threads", "thieves"):
        assert top[table] == everything[table][:4]
        assert top["omitted"][table] == len(everything[table]) - 4


def test_threads_too_many_to_list(store, monkeypatch):
    listed = answer("thieves", store, Selection(comms=["db"], top=4))
    monkeypatch.setattr("stallscope.analysis.shared.victims._MOST_LISTED", 12)  # only the renamed ones fit
    assert answer("thieves", store, Selection(comms=["db"], top=4)) == listed
