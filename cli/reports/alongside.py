"""Planning a query takes one core for longer than a small one runs, so small ones go beside the large."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def alongside(work: Callable[[], Result]) -> Future[Result]:
    """Only for short work: Ctrl-C stops no query but the main thread's."""
    worker = ThreadPoolExecutor(1, "report")
    try:
        return worker.submit(work)
    finally:
        worker.shutdown(wait=False)
