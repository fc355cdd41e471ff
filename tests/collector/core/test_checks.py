"""Stays that no event ends, held against written-out answers of the kernel."""

import pytest

from stallscope.collector.core.events import Kind
from tests.collector.core.script import MS, Script

VICTIM, HOG = 10, 20


def behind_a_hog(state="R"):
    """The victim leaves the CPU to the hog at 100, and no event of it follows."""
    script = Script(cpus=1)
    script.start(0, 0, VICTIM, "victim")
    script.thread(HOG, "hog")
    script.wake(100, 0, HOG, new=True)
    script.switch(100, 0, VICTIM, HOG, state)
    return script


def ask(script, answers):
    """A check just after each window. An answer is the victim's state and switches, or None if not listed."""
    for window, answer in enumerate(answers, 1):
        time = window * 1000 + 50
        script.check(time)
        script.found_running(time, 0, HOG)
        if answer:
            script.found(time, 0, VICTIM, *answer)
    return script.account(len(answers) * 1000)


def by_window(result, part):
    return [row[f"{part}_ns"] / MS for row in result.rows("victim")]


@pytest.mark.parametrize(("state", "part"), [("R", "wait"), ("D", "blocked")])
def test_what_the_kernel_confirms_shows_in_every_window(state, part):
    result = ask(behind_a_hog(state), [(state, 7)] * 3)
    assert by_window(result, part) == [900, 1000, 1000]
    assert result.losses() == {}


@pytest.mark.parametrize(("state", "answer"), [("R", None), ("D", None), ("R", ("D", 7)), ("D", ("S", 7))])
def test_what_it_does_not_confirm_is_unknown_and_counted(state, answer):
    result = ask(behind_a_hog(state), [answer])
    assert result.parts("victim") == {"run": 100, "unknown": 900}
    assert (result.thieves("victim"), result.losses()) == ({}, {"unreported": 1})
    assert by_window(result, "longest_wait") == by_window(result, "longest_block") == [0]


def test_a_thread_that_is_runnable_at_each_check_but_switches_between_them_is_not_starved():
    result = ask(behind_a_hog(), [("R", 7), ("R", 9), ("R", 12), ("R", 12), ("R", 12)])
    assert by_window(result, "wait") == [900, 0, 0, 0, 950]


def test_further_wakeups_and_migrations_begin_no_wait_until_it_is_seen_to_switch():
    script = behind_a_hog("S")
    for time in (200, 1200, 1900):
        script.migrate(time, VICTIM, to=0)
        script.wake(time, 0, VICTIM)
    script.migrate(500, VICTIM, to=0)
    script.switch(2100, 0, HOG, VICTIM)
    script.switch(2200, 0, VICTIM, HOG, "S")
    script.wake(2300, 0, VICTIM)
    result = ask(script, [None, None, ("R", 7)])
    assert result.parts("victim") == {"run": 200, "sleep": 200, "unknown": 1900, "wait": 700}
    assert result.losses() == {"unreported": 3}


def test_a_wait_that_ends_between_the_windows_edge_and_the_check_is_confirmed_by_its_end():
    script = behind_a_hog()
    script.switch(1010, 0, HOG, VICTIM)
    script.switch(1020, 0, VICTIM, HOG, "S")
    result = ask(script, [None])
    assert (result.thieves("victim"), result.losses()) == ({"hog": 900}, {})


def test_a_thread_believed_to_run_that_the_kernel_does_not_find_there_is_blamed_for_nothing():
    script = behind_a_hog()
    script.check(1050)
    script.found(1050, 0, VICTIM, "R")
    result = script.account(1000)
    assert result.parts("hog") == {"unknown": 900}
    assert (result.thieves("victim"), result.losses()) == ({"unknown": 900}, {"unreported": 1})


def test_a_running_thread_that_execs_before_the_check_is_still_believed():
    script = Script(cpus=1)
    script.start(0, 0, 101, "worker", pid=100)
    script.add(1010, 0, Kind.SWAP_TIDS, tid=100, other=101)
    script.check(1050)
    script.found_running(1050, 0, 100)
    assert script.account(1000).parts("worker") == {"run": 1000}


def test_a_thread_that_no_census_has_listed_is_not_believed_until_a_check():
    script = Script(cpus=1)
    script.check(0)
    script.wake(100, 0, VICTIM)
    result = script.account(1000)
    assert (result.parts(""), result.losses()) == ({"unknown": 900}, {"unreported": 1})


@pytest.mark.parametrize(("end", "parts"), [(120, {"wait": 20, "run": 5}), (900, {"unknown": 800, "run": 5})])
def test_nor_is_its_long_wait_that_seems_to_end_before_a_check(end, parts):
    """It may have run and slept meanwhile, unreported."""
    script = Script(cpus=1)
    script.start(0, 0, HOG, "hog")
    script.check(0)
    script.wake(100, 0, VICTIM)
    script.switch(end, 0, HOG, VICTIM)
    result = script.account(end + 5)
    assert result.parts("") == parts
    assert result.losses() == ({"unreported": 1} if "unknown" in parts else {})


def test_a_trace_has_no_kernel_to_ask_and_is_believed():
    assert behind_a_hog().account(3000).thieves("victim") == {"hog": 2900}
