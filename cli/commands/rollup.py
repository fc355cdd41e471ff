from stallscope.cli.options import StoreOption
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import counted


def command(store: StoreOption = DEFAULT_STORE) -> None:
    """An aggregator does this by itself. If it is interrupted, the next goes on from there."""
    from stallscope.store import open_store
    from stallscope.workflows.rolling import roll_up

    with open_store(store) as opened:
        rows = roll_up(opened)
    print(f"Rolled up about {counted(rows, 'row')}" if rows else "All is rolled up")
