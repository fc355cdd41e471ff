"""The selected threads' observed time, split from the summaries with nothing left over."""

from collections import Counter
from dataclasses import dataclass, replace

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.queries import TRUE
from stallscope.analysis.shared.result import Row, shaped, share
from stallscope.analysis.shared.scope import SQL as SHARED_SQL
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.result import CauseRow
from stallscope.common import times
from stallscope.schemas.tables.stacks import FRAME_SEPARATOR

_IDLE_UNDER = 0.001  # of its time, that a thread was not asleep
_LONGEST_FROM_ROWS = 10 * times.MINUTE  # of one thread's span, in a report that reads rollups


@dataclass
class Split:
    threads: list[Row]  # of thread_totals.sql
    ns: Counter[Blame]
    stacks: dict[Blame, Row]  # for a blocked cause, the `syscall` and `frames` of its largest stack

    @property
    def active_ns(self) -> int:
        return self.ns.total() - self.ns[blame.IDLE_THREADS]

    def total(self, *kinds: str) -> int:
        return sum(ns for cause, ns in self.ns.items() if cause.kind in kinds)


def split(scope: Scope) -> Split:
    threads = scope.query(SHARED_SQL.name_totals if scope.by_name else SHARED_SQL.thread_totals)
    if not threads:
        raise victims.no_thread(scope)
    found = Split(threads, _stolen(scope), {})
    found.ns[blame.RUNNING] += sum(row["ran"] for row in threads)
    found.ns[blame.UNKNOWN] += sum(row["lost"] for row in threads)
    idle = _idle(scope, threads)
    scope = scope.binding(idle=[blame.thread_of(row) for row in idle])
    found.ns[blame.IDLE_THREADS] += sum(row["all_sleep"] for row in idle)
    calls = scope.query(SQL.sleeps)
    _add_sleeps(scope, found, calls)
    _add_blocks(scope, found, calls)
    found.ns = +found.ns
    return found


def _awake_ns(thread: Row) -> int:
    return int(sum(thread[part] or 0 for part in ("ran", "interrupted", "waited", "blocked", "lost")))


def _idle(scope: Scope, threads: list[Row]) -> list[Row]:
    """Those that would only dilute the others' shares. None, if all are."""
    idle = [
        row
        for row in threads
        if _awake_ns(row) < _IDLE_UNDER * row["all_sleep"]
        and blame.thread_of(row) not in scope.bound["stalled_threads"]
    ]
    return idle if len(idle) < len(threads) else []


def cause_rows(found: Split, top: int) -> tuple[list[CauseRow], int]:
    """Beyond `top`, causes are folded into one row, so that the sum holds. Also returns how many were."""
    active = _over_hosts(found.ns)
    del active[blame.IDLE_THREADS]
    ranked = sorted(active.items(), key=lambda item: (-item[1], item[0].kind, item[0].name))
    folded = ranked[top:] if top and len(ranked) > top + 1 else []
    if folded:
        rest = Blame("rest", f"{len(folded):,} smaller causes"), sum(ns for _, ns in folded)
        ranked = sorted([*ranked[:top], rest], key=lambda item: -item[1])
    whole, no_stack = found.active_ns, {"syscall": None, "frames": None}
    rows = [
        shaped(CauseRow, cause.fields() | found.stacks.get(cause, no_stack), ns=ns, share=share(ns, whole))
        for cause, ns in ranked
    ]
    if ns := found.ns[blame.IDLE_THREADS]:
        rows.append(shaped(CauseRow, blame.IDLE_THREADS.fields() | no_stack, ns=ns, share=None))
    return rows, len(folded)


def _over_hosts(causes: Counter[Blame]) -> Counter[Blame]:
    """Kernel threads of one name are one cause, as other tasks are."""
    alike = Counter(cause.name for cause in causes if cause.kernel_of)
    merged: Counter[Blame] = Counter()
    for cause, ns in causes.items():
        merged[cause.anonymous() if cause.kernel_of and alike[cause.name] > 1 else cause] += ns
    return merged


def _stolen(scope: Scope) -> Counter[Blame]:
    stolen: Counter[Blame] = Counter()
    for row in scope.query(SQL.thieves):
        stolen[_thief(row)] += row["ns"]
    return stolen


def _thief(row: Row) -> Blame:
    kind, name, own = row["kind"], row["name"], bool(row["is_own"])
    if kind == "task":
        pid, tid, kernel_of = (row[key] or None for key in ("only_pid", "only_tid", "kernel_of"))
        host, *ids = row["largest"]
        return Blame(kind, name, row["path"] or None, own, pid, tid, kernel_of, host=host, largest=tuple(ids))
    if kind == "other":
        return Blame(kind, blame.SMALL_THIEVES, own=own)
    if kind == "throttled":
        return blame.quota(name)
    return {"wakeup": blame.WAKEUP, "unknown": blame.UNKNOWN}.get(kind, Blame(kind, name))


def _add_sleeps(scope: Scope, found: Split, calls: list[Row]) -> None:
    for call in calls:
        found.ns[blame.asleep(call["syscall"])] += call["asleep"]
    rowless = sum(row["all_sleep"] for row in found.threads) - sum(call["asleep"] for call in calls)
    rowless -= found.ns[blame.IDLE_THREADS]
    if rowless <= 0 or scope.by_name:
        return
    for call in scope.query(SQL.slept_through):
        ns = min(rowless, call["ns"])
        found.ns[blame.asleep(call["syscall"])] += ns
        rowless -= ns
    found.ns[blame.asleep("?")] += rowless


def _add_blocks(scope: Scope, found: Split, calls: list[Row]) -> None:
    """thread_windows has the amounts, and the stacks only name them."""
    unnamed = +Counter({call["syscall"]: call["blocked"] for call in calls})
    if not unnamed:
        return
    for stack in scope.query(SQL.blocks):
        cause = blame.blocked(stack["reason"], stack["syscall"])
        ns = min(stack["ns"], unnamed[stack["syscall"]])
        unnamed[stack["syscall"]] -= ns
        found.ns[cause] += ns
        frames = stack["largest"].split(FRAME_SEPARATOR)
        found.stacks.setdefault(cause, {"syscall": stack["syscall"] or None, "frames": frames})
    for syscall, ns in unnamed.items():
        found.ns[blame.blocked("", syscall)] += ns


def only_thread(scope: Scope, thread: Row, start: int, end: int) -> Scope:
    """The scope of one thread over the windows from `start` to `end`. The filters still say who is own."""
    host, scope = thread["host"], replace(scope.on_hosts([thread["host"]]), host_names=(thread["host"],))
    if scope.by_name and (end - start > _LONGEST_FROM_ROWS or not scope.sources.has_rows_from(start)):
        scope, key = scope.of_rollups(start, end), [(host, thread["run"], thread["identity"])]
    else:
        scope = replace(scope.of_rows(), since=start, until=end, start=start, end=end)
        key = [(host, thread["run"], thread["thread"])]
    return victims.with_threads(scope, key, key).binding(matches=TRUE, labelled=TRUE, labelled_run=TRUE)
