"""What stalled, on which host, and who took the time.

with stallscope.open("/var/lib/stallscope") as store:
    report = store.thieves(comm="postgres", since="2h")
"""

from __future__ import annotations

import os

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.version import __version__

TYPE_CHECKING = False  # importing typing would slow every command's start
if TYPE_CHECKING:
    from stallscope.workflows.api import Reports

__all__ = ["StallscopeError", "UsageError", "__version__", "open"]


def open(store: str | os.PathLike[str] | None = None) -> Reports:
    """Opens a store's directory or a server's URL; by default, the store that the commands use."""
    from stallscope.workflows.api import Reports

    return Reports(store)
