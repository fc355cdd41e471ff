"""Runs that were streamed days ago, and their expiry."""

import time
from dataclasses import replace

from stallscope.common.times import DAY, HOUR
from stallscope.schemas.batch import Batch
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.tables import all_tables
from tests.analysis.history.generated import generated_run
from tests.analysis.synthetic import T0, WINDOW

THEN = (time.time_ns() - 10 * DAY) // HOUR * HOUR
FIRST = (THEN - T0) // WINDOW


def streamed(host, seed, numbers, first=FIRST):
    return as_streamed(generated_run(host, seed, [first + number for number in numbers]))


def as_streamed(run):
    return [Batch(replace(each.header, retention=Retention.SUMMARY), each.tables) for each in run.batches]


def expire(store):
    for table in all_tables().values():
        if table.tier is Tier.SUMMARY:
            store.connection.engine.execute(f"OPTIMIZE TABLE {table.name}_data FINAL")


def roll_up(store):
    list(store.rolling_up(everything=True))


def holding_back(store, batches):
    """As if they had been stored on time. ClickHouse would begin to delete them at once."""
    store.connection.engine.execute("SYSTEM STOP TTL MERGES")
    store.insert(batches)


def let_expire(store):
    store.connection.engine.execute("SYSTEM START TTL MERGES")
    expire(store)
