"""Planning a query takes one core for longer than a small one runs, so small ones go beside the large."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def alongside(work: Callable[[], Result]) -> Future[Result]:
    result: Future[Result] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    # Not a pool's thread, for which a process that was interrupted would wait as it exits.
    threading.Thread(target=copy_context().run, args=(run,), name="report", daemon=True).start()
    return result


def in_pairs(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The second half goes beside the first."""
    middle = (len(items) + 1) // 2
    later = alongside(lambda: [work(item) for item in items[middle:]])
    return [*map(work, items[:middle]), *later.result()]
