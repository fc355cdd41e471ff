"""Overlaps the making of items with their use."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def prefetched(items: Iterator[Item], most: int) -> Iterator[Iterator[Item]]:
    """The same items, none of them None, made on a thread of their own from the block's start."""
    maker = ThreadPoolExecutor(1)
    ahead = deque(maker.submit(next, items, None) for _ in range(most))

    def in_turn() -> Iterator[Item]:
        while (item := ahead.popleft().result()) is not None:
            ahead.append(maker.submit(next, items, None))
            yield item

    try:
        yield in_turn()
    finally:
        maker.shutdown(cancel_futures=True)


def mapped_ahead(function: Callable[[Item], Result], items: Iterable[Item], most: int) -> Iterator[Result]:
    """As `map`, on a thread of its own. The caller's takes the items, so that Ctrl-C ends a wait for one."""
    with ThreadPoolExecutor(1) as worker:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(worker.submit(function, item))
            if len(ahead) > most:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
