import json

import pytest

from stallscope.cli.main import run
from stallscope.common.errors import UsageError
from stallscope.schemas.columns import Lifetime, Retention
from stallscope.store import open_store
from tests.store.support import DAY, SECOND, START, intervals, shown, windows


def test_rows_expire_by_their_class_and_a_change_reaches_stored_rows(tmp_path, capsys):
    ages = (2, 10, 50, 100)

    def survivors(store):
        store.connection.engine.execute("OPTIMIZE TABLE thread_intervals_data FINAL")
        names = [kind.name for kind in Retention]
        return {
            name: [-s // 86_400 for s in reversed(shown(store, name, "thread_intervals"))] for name in names
        }

    with open_store(str(tmp_path), create=True) as store:
        seconds = [-age * DAY // SECOND for age in ages]
        store.insert([intervals(kind.name, seconds, retention=kind) for kind in Retention])
        assert survivors(store) == {
            "DETAIL": [2],
            "CAPTURE": [2, 10],
            "SUMMARY": [2, 10, 50],
            "KEEP": list(ages),
        }
    assert (
        run(["retention", "--store", str(tmp_path), "--detail", "1", "--capture", "1w", "--format", "json"])
        == 0
    )
    listed = [(row["class"], row["days"]) for row in json.loads(capsys.readouterr().out)["retention"]]
    assert listed == [
        ("detail", 1),
        ("capture", 7),
        ("summary", 90),
        ("keep", None),
        ("thread", 3),
        ("history", 365),
    ]
    with open_store(str(tmp_path)) as store:
        assert survivors(store) == {"DETAIL": [], "CAPTURE": [2], "SUMMARY": [2, 10, 50], "KEEP": list(ages)}


def test_a_class_is_set_through_any_connection(store):
    days = store.retention()
    store.set_retention({Retention.SUMMARY: days[Retention.SUMMARY] + 1})
    assert store.retention() == days | {Retention.SUMMARY: days[Retention.SUMMARY] + 1}


@pytest.mark.parametrize(
    "days",
    [
        {Retention.DETAIL: 0},
        {Retention.SUMMARY: 10**6},
        {Retention.DETAIL: 31},
        {Retention.KEEP: 99},
        {Lifetime.THREAD: 400},
        {Lifetime.HISTORY: 30},
    ],
)
def test_senseless_days_are_refused(embedded, days):
    before = embedded.retention()
    with pytest.raises(UsageError):
        embedded.set_retention(days)
    assert embedded.retention() == before


def test_a_pin_raises_only_its_host_and_range_and_outlasts_redelivery(store, host):
    batches = [intervals(host, range(4)), intervals(f"{host}-b", [1])]
    store.insert(batches)
    store.pin(host, START + SECOND + 1, START + 3 * SECOND)
    store.pin(host, START, START + 2 * SECOND, Retention.CAPTURE)
    store.insert(batches)
    classes = shown(store, host, "thread_intervals", "retention")
    assert classes == [(0, "capture"), (1, "keep"), (2, "keep"), (3, "detail")]
    assert shown(store, f"{host}-b", "thread_intervals", "retention") == [(1, "detail")]


def test_a_pin_for_ever_keeps_thread_rows_too(embedded, host):
    embedded.insert([windows(host, range(3))])
    embedded.pin(host, START + SECOND, START + 2 * SECOND)
    assert shown(embedded, host, "thread_windows", "retention") == [
        (0, "summary"),
        (1, "keep"),
        (2, "summary"),
    ]


def test_rows_that_waited_days_at_the_broker_have_their_days_from_being_stored(embedded, host):
    then = START - 5 * DAY
    embedded.insert([windows(host, [0], start=then)], sent_ns=[then + SECOND], received_ns=[then + SECOND])
    embedded.connection.engine.execute("OPTIMIZE TABLE thread_windows_data FINAL")
    assert len(shown(embedded, host, "thread_windows")) == 1
