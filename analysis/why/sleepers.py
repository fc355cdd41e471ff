"""Long sleeps that no record explains, in calls that may as well wait for a lock or a peer as for work."""

from collections import Counter

from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, pools
from stallscope.analysis.why.causes import Split
from stallscope.analysis.why.queries import SQL
from stallscope.common.text import counted
from stallscope.common.units import duration
from stallscope.schemas.waits import LONG_STALL

_AMBIGUOUS = {
    *(
        "futex",
        "futex_wait",
        "futex_waitv",
        "semop",
        "semtimedop",
        "flock",
        "fcntl",
        "connect",
        "restart_syscall",
    ),
    *(
        "read",
        "readv",
        "recvfrom",
        "recvmsg",
        "write",
        "writev",
        "sendto",
        "sendmsg",
        "sendfile",
        "splice",
        "",
    ),
}
# A request that was sent before the trace began may not show.
_AMBIGUOUS_IF_NEVER_WOKEN = ("poll", "ppoll", "select", "pselect6")


def hidden_sleep(scope: Scope, split: Split) -> str:
    """What follows the subject; empty if there is none."""
    if scope.by_name:  # a rollup can't tell one long sleep from many short ones
        return ""
    threads = {blame.thread_of(row): row for row in split.threads}
    slept: Counter[tuple[str, tuple[str, int, int]]] = Counter()
    for row in scope.query(SQL.long_sleepers, long=LONG_STALL):
        key = blame.thread_of(row)
        if (thread := threads.get(key)) and not thread["kernel"]:
            never_woken = not thread["switched"] and row["syscall"] in _AMBIGUOUS_IF_NEVER_WOKEN
            if row["syscall"] in _AMBIGUOUS or never_woken:
                slept[row["syscall"], key] += row["ns"] or thread["all_sleep"] - thread["slept"]
    if any(call == "futex" for call, _ in slept):
        for key, ns in pools.parked_ns(scope, split.threads).items():
            if ("futex", key) in slept:
                slept["futex", key] = min(slept["futex", key], threads[key]["all_sleep"] - ns)
    long = Counter({key: ns for key, ns in slept.items() if ns >= LONG_STALL})
    if not long:
        return ""
    (((call, _), ns),) = long.most_common(1)
    if len(threads) == 1:
        return f"slept in {blame.call_name(call)} for {duration(ns)}"
    sleepers = counted(sum(each == call for each, _ in long), "thread")
    sleep = f"slept in {blame.call_name(call)} for up to {duration(ns)}"
    return f"was not seen to stall, but has {sleepers} that {sleep}"
