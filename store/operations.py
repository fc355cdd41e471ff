"""The changes, other than inserts, that a store's holder makes on behalf of other processes."""

from collections.abc import Callable

from stallscope.store.retention import finish_under_lock, pin, set_days
from stallscope.store.rolling import roll_some

OPERATIONS: dict[str, Callable[..., str | None]] = {
    "set_days": set_days,
    "pin": pin,
    "finish": finish_under_lock,
    "roll_up": roll_some,
}
