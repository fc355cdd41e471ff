"""One event, as other kernels and tools spell it."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.core.events import TaskState
from stallscope.collector.importers.task_states import state_code
from stallscope.common.errors import StallscopeError
from tests.collector.importers.support import BASIC, BASIC_LIFE, Imported, line, parsed, switch, wake


@pytest.mark.parametrize(
    ("letters", "state", "letter"),
    [
        *[(letters, "blocked", "D") for letters in ("K", "D|K", "K|D", "D|W", "K|W", "D|K|W", "D|0x800")],
        *[(letters, "sleep", "I") for letters in ("N", "D|N", "D|K|N", "D|I")],
        *[(f"{letter}|K", "sleep", letter) for letter in "STt"],
        ("W", "sleep", "S"),
        ("D|K+", "wait", ""),
    ],
)
def test_the_letters_of_older_kernels(letters, state, letter):
    imported = Imported([BASIC[0], switch(10, 1, letters, 2), wake(20, 2, 3)])
    assert [(row["state"], row["task_state"]) for row in imported.intervals(1)[1:]] == [(state, letter)]


@given(st.sampled_from(["S", "D", "T", "t", "P", "x"]), st.sets(st.sampled_from("KW")), st.randoms())
def test_a_qualifier_changes_no_state_wherever_it_stands(letter, qualifiers, chance):
    letters = [letter, *sorted(qualifiers)]
    chance.shuffle(letters)
    expected = {"t": TaskState.TRACED, "x": TaskState.X}.get(letter) or TaskState[letter]
    assert state_code("|".join(letters).encode()) == expected


def test_an_unknown_letter_is_not_guessed_at():
    assert Imported([*BASIC[:2], switch(20, 2, "Q", 3), *BASIC[2:]]).trace.damage.inside.number == 3


def read(text):
    return parsed(line(0, 1, text).encode()).tolist()


terms = st.lists(st.sampled_from(["call-graph=no", "period=1", "max-stack=3", "overwrite", "name='a:b'"]))
modifiers = st.text("ukhpHGS", max_size=4)
suffixes = st.builds("/{}/{}".format, terms.map(",".join), modifiers) | modifiers.filter(len).map(
    ":{}".format
)
events = st.sampled_from([text.split(": ", 1)[1].strip() for text in BASIC] + ["softirq_entry: vec=3"])


@given(events, suffixes, st.sampled_from(["", "   ", "  1 "]))
def test_perfs_terms_and_modifiers_change_no_event(event, suffix, period):
    name, fields = event.split(": ")
    assert read(f"{period}sched:{name}{suffix}: {fields}") == read(event) != read(f"{name}: nonsense")


comms = st.lists(st.sampled_from(["a", " ", ":1", "[2]", "task ", "(S)", "/"])).map(lambda p: "".join(p)[:15])
tasks = st.tuples(comms, st.integers(0, 4_194_304), st.integers(0, 139))
OLD_AND_NEW = [
    (
        "sched_switch: task {0}:{1} [{2}] (D|W) ==> {3}:{4} [{5}]",
        "sched_switch: prev_comm={0} prev_pid={1} prev_prio={2} prev_state=D ==> "
        "next_comm={3} next_pid={4} next_prio={5}",
    ),
    (
        "sched_wakeup: task {0}:{1} [{2}] success=1 [{5:03}]",
        "sched_wakeup: comm={0} pid={1} prio={2} target_cpu={5:03}",
    ),
    (
        "sched_migrate_task: task {0}:{1} [{2}] from: 200  to: {5}",
        "sched_migrate_task: comm={0} pid={1} prio={2} orig_cpu=200 dest_cpu={5}",
    ),
    (
        "sched_process_fork: parent {0}:{1}  child {3}:{4}",
        "sched_process_fork: comm={0} pid={1} child_comm={3} child_pid={4}",
    ),
    ("irq_handler_entry: irq={2} handler=eth0", "irq_handler_entry: irq={2} name=eth0"),
    ("irq_handler_exit: irq={2} return=unhandled", "irq_handler_exit: irq={2} ret=unhandled"),
    ("softirq_entry: softirq=6 action=SCHED", "softirq_entry: vec=7 [action=SCHED]"),
]


@pytest.mark.parametrize(("old", "new"), OLD_AND_NEW, ids=lambda text: text.split(":")[0])
@settings(max_examples=50)
@given(tasks, tasks)
def test_linux_2_6_says_the_same(old, new, one, other):
    assert read(old.format(*one, *other)) == read(new.format(*one, *other)) != read("sched_switch: nonsense")


def test_an_old_wakeup_that_names_no_cpu_blames_nobody():
    imported = Imported([*BASIC[:2], line(30, 2, "sched_wakeup: task one:1 [120] success=1"), *BASIC[3:]])
    assert (imported.life(1), imported.thieves(1)) == (BASIC_LIFE, {"unknown": 40})


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("sched_switch: task one:1 [120] ==> two:2 [120]", "whether a thread slept or was preempted"),
        ("    1:120:S ==> [000]     2:120:R two", "sched_switch tracer of Linux 2.6"),
        ("sched_switch: from=1 to=2", "spelled in an unknown way"),
    ],
)
def test_switches_that_cannot_be_read_are_not_called_missing(event, message):
    with pytest.raises(StallscopeError, match=re.escape(message)) as refusal:
        Imported([line(0, 1, event, flags="")])
    assert "Record with sched_switch" not in refusal.value.fix
