"""Overlaps the making of items with their use."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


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
