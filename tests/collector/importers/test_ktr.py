"""FreeBSD's schedgraph.d output."""

import pytest

from stallscope.common.errors import StallscopeError
from tests.collector.importers.support import DD, FREEBSD, INTR, Imported, ktr


def test_halves_of_switches_are_joined_across_cpu_buffers():
    imported = Imported(FREEBSD)
    assert imported.life(100101) == [("run", 10), ("sleep", 20), ("wait", 20), ("run", 30)]
    assert imported.thieves(100101) == {"wakeup": 20}
    assert imported.intervals(100101)[2]["waker_name"] == "swi4: clock (0)"
    assert {row["tid"] for row in imported.rows("thread_windows")} == {100101, 100020}
    assert not imported.losses()


def test_the_sorted_form_gives_the_same_rows():
    newest_first = sorted(FREEBSD, key=lambda text: -int(text.split()[1]))
    numbered = [f"{index:6}\t{text}" for index, text in enumerate(newest_first, 1)]
    assert Imported(numbered).encoded() == Imported(FREEBSD).encoded()


def test_with_no_load_counter_the_queue_is_not_guessed():
    assert Imported([text for text in FREEBSD if "load" not in text]).thieves(100101) == {"unknown": 20}


def test_a_thread_whose_arrival_is_not_reported_ran_from_the_switch_before():
    imported = Imported([text for text in FREEBSD if text != ktr(21, 1, INTR, "running")])
    assert imported.life(100020)[0] == ("run", 20)


def test_only_lent_priorities_are_kept():
    def point(us, thread, name, new, other):
        return ktr(us, 1, thread, name, f', new prio:{new}, linkedto:"{other}"').replace("state:", "point:")

    changes = [
        point(22, DD, "priority change", 100, INTR),
        point(25, INTR, "lend prio", 8, DD),
        point(35, DD, "priority change", 120, INTR),
    ]
    rows = Imported([*FREEBSD, *changes]).rows("priority_changes")
    assert [(row["tid"], row["new_prio"], row["lender_tid"]) for row in rows] == [
        (100101, 8, 100020),
        (100101, 120, 0),
    ]


def test_ktrdumps_cycles_are_refused():
    with pytest.raises(StallscopeError, match="cycles"):
        Imported(["index  cpu timestamp        trace\n", *FREEBSD])
