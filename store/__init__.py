"""The store: ClickHouse, embedded in a directory or on a server. docs/store.md is its manual."""

from stallscope.store.errors import AccessDenied, QueryFailed, StoreUnavailable
from stallscope.store.store import Store, is_server, migrate_store, open_store

__all__ = [
    "AccessDenied",
    "QueryFailed",
    "Store",
    "StoreUnavailable",
    "is_server",
    "migrate_store",
    "open_store",
]
