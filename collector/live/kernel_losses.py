"""The losses that the kernel and the probes count themselves."""

from __future__ import annotations

from collections.abc import Iterable

from stallscope.collector.core.slices import Window
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.ring_feed import RingFeed
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.rows import Rows


class KernelLosses(RowBuilder):
    """Reads them only as a window closes: every second, that would be much of an idle collector's work."""

    def __init__(self, context: Context, keeper: KeeperClient, feed: RingFeed | None) -> None:
        self._losses, self._keeper, self._feed = context.losses, keeper, feed
        self._so_far = self._read()

    def close_window(self, window: Window) -> Iterable[Rows]:
        before, self._so_far = self._so_far, self._read()
        for loss, count in self._so_far.items():
            earlier = before.get(loss, 0)
            self._losses[loss] += count - earlier if count >= earlier else count  # a probe may be loaded anew
        return ()

    def _read(self) -> dict[tuple[str, str], int]:
        misses = {(probe, "recursion"): count for probe, count in self._keeper.call("probes.misses").items()}
        return {**misses, ("sched", "map_full"): self._feed.map_full() if self._feed else 0}
