"""Printouts of rds_tx_funccount."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from stallscope.common.errors import StallscopeError
from tests.collector.importers.support import FUNCCOUNT, Imported

FIRST = int(datetime(2022, 10, 6, 23, 52, 26, tzinfo=UTC).timestamp())


def windows(imported):
    return [(row["time"] // 10**9 - FIRST, row["window_ns"] // 10**9) for row in imported.rows("health")]


def test_a_printout_counts_the_time_before_it():
    imported = Imported(FUNCCOUNT)
    assert windows(imported) == [(-10, 10), (0, 10), (10, 3)]
    names = ("peer", "tos", "send_msg", "send_xmit", "ib_xmit", "send_cqe", "bytes", "send_errors")
    assert [[row[name] for name in names] for row in imported.rows("rds_windows")] == [
        ["10.0.0.2", 4, 100, 115, 0, 7, None, None],
        ["10.0.0.3", 0, 0, 0, 25, 0, None, None],
        ["10.0.0.2", 4, 30, 31, 0, 0, None, None],
    ]


def test_the_banner_dates_a_start_and_a_pause_is_not_observed():
    again = "2022 Oct  6 23:59:00: rate of calls for sendmsg\n--- 2022 Oct  6 23:59:04 ---\n"
    imported = Imported(FUNCCOUNT + again + "--- 2022 Oct  7 00:52:26 ---\n")
    assert windows(imported)[3:] == [(394, 4), (3590, 10)] and not imported.losses()


def test_two_printouts_in_one_second_add_up():
    imported = Imported(FUNCCOUNT + "--- 2022 Oct  6 23:52:39 ---\n[<10.0.0.1,10.0.0.2,4> 01send_msg] 2\n")
    assert imported.rows("rds_windows")[-1]["send_msg"] == 32


def test_a_count_that_lost_its_digits_is_left_out():
    imported = Imported(FUNCCOUNT[:-2])
    assert imported.rows("rds_windows")[-1]["send_xmit"] == 0 and imported.trace.damage.below.count == 1


def test_the_hour_that_summer_time_repeats():
    text = "--- 2022 Oct 30 02:59:55 ---\n--- 2022 Oct 30 02:00:05 ---\n"
    first, second = windows(Imported(text, ZoneInfo("Europe/Paris")))
    assert second[0] - first[0] == 10
    with pytest.raises(StallscopeError, match=r"backwards on line 2.*--tz"):
        Imported(text)


def test_counts_never_go_to_the_wrong_time():
    with pytest.raises(StallscopeError, match="line 5"):
        Imported(FUNCCOUNT.replace("Oct  6 23:52:36", "okt. 6 23:52:36"))
