from typing import Any

from numpy.typing import NDArray

# Each one's table, name, numpy type and values.
_Columns = list[tuple[str, str, str, bytes]]

class Core:
    """One run's accounting. Any thread may call it, but only one `account`. Times are monotonic ns."""

    # Before any event.
    def start_at(self, time: int, /) -> int: ...
    def follow_stacks(self) -> int: ...
    def keep_history(self) -> int: ...
    def follow_workers(self) -> int: ...
    def follow_pools_of(self, pid: int, /) -> int:
        """At any time. A negative pid stops that."""

    def follow_work(self, sees_activations: bool, gets_answers: bool, /) -> None: ...
    def watch(self, wait_ns: int, blocked_ns: int, work_ns: int, /) -> None:
        """The lengths from which these are stalls; 0 for never."""

    def limit(self, **limits: int) -> None:
        """Changes `struct limits` of core.h."""

    # Events.
    def feed(self, events: NDArray[Any], /) -> _Columns:
        """Returns the checks among them."""

    def pending(self) -> int: ...
    def cpus(self) -> int: ...
    def full_at(self, events: int, /) -> int:
        """Where a slice of so many would end."""

    # Slices, and the steps between them.
    def account(
        self,
        cut: tuple[int, int, bool, bool, bool, int, int, bool],
        detailed: bool,
        taped: bool,
        /,
        *check: int,
    ) -> _Columns:
        """`cut` and `check` are the fields of `struct cut` in slice.h."""

    def begin_gap(self, cpu: int, /) -> int: ...
    def end_gap(self, cpu: int, /) -> int: ...
    def reap(self, census_start: int, /) -> int: ...
    def end_warm_up(self) -> int: ...
    def close_window(self, start: int, /) -> _Columns: ...

    # The tape.
    def state_bytes(self) -> int: ...
    def snapshot(self) -> Core:
        """A core of about `state_bytes` that can replay what follows."""

    def replay(self, packed: bytes, detailed: bool, /) -> _Columns:
        """Raises ValueError, with nothing accounted, if it is damaged."""

    def skip_window(self, start: int, /) -> int: ...

    # What the kernel should be asked.
    def unsure_threads(self) -> _Columns: ...
    def bare_blocks(self) -> _Columns: ...
    def pending_work(self, now: int, /) -> _Columns: ...
    def take_work_stall(self) -> _Columns: ...

def drain(
    records: NDArray[Any],
    rings: int,
    heads: NDArray[Any],
    cursors: NDArray[Any],
    to: NDArray[Any],
    now: int,
    /,
) -> tuple[int, int, bool, bool]:
    """See rings.h."""
