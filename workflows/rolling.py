"""Rolling up in the foreground, for a store that no aggregator keeps."""

from stallscope.common.times import LATEST
from stallscope.store import Store
from stallscope.workflows.trace_files import Progress


def roll_up(store: Store, since: int = 0, until: int = LATEST) -> int:
    """Returns about how many rows that was."""
    progress, done = Progress(), 0
    try:
        for done, total in store.rolling_up(since, until, everything=True):
            progress.show(f"Rolling up: {done:,} of about {total:,} rows")
    finally:
        progress.clear()
    return done
