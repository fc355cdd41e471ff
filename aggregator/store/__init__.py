"""The store: ClickHouse, embedded in a directory or on a server. docs/store.md is its manual."""

from stallscope.aggregator.store.errors import QueryFailed, StoreUnavailable
from stallscope.aggregator.store.locations import default_directory
from stallscope.aggregator.store.store import Store, open_store

__all__ = ["QueryFailed", "Store", "StoreUnavailable", "default_directory", "open_store"]
