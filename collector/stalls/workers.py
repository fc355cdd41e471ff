"""What the workers of a saturated pool were all waiting for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from stallscope.collector.stalls.chains import Chains
from stallscope.collector.stalls.history import History
from stallscope.collector.stalls.stacks import StallStacks
from stallscope.collector.stalls.steps import Span
from stallscope.schemas.waits import Resource

_MOST_LOOKED_AT = 8


def describe(
    history: History, chains: Chains, stacks: StallStacks, tids: Sequence[int], start: int, end: int
) -> dict[str, Any]:
    """The columns of a saturation, from what most of a few of its workers did."""
    chosen = tids[:: -(-len(tids) // _MOST_LOOKED_AT)]
    found = [chain for tid in chosen if (chain := chains.of_thread(tid, Span(start, end)))]
    sorts = Counter((chain[0].doing, chain[0].syscall) for chain in found)
    if not found:
        return {}
    chain = max(found, key=lambda each: (sorts[each[0].doing, each[0].syscall], len(each)))
    (step,), holder = stacks.with_frames(history, chain[:1], start, end, []), chain[-1].thread
    # Each has a connection of its own, and a futex's address says nothing.
    resource = step.resource.rpartition(" to ")[2] if step.resource_kind is Resource.SOCKET else step.resource
    return {
        "percent": 100 * sorts[step.doing, step.syscall] // len(chosen),
        "doing": step.doing,
        "syscall": step.syscall,
        "resource": "" if step.resource_kind is Resource.FUTEX else resource or step.reason,
        **({} if holder.tid in tids else {"holder": holder.comm, "holder_pid": holder.pid}),
        **step.stack._asdict(),
    }
