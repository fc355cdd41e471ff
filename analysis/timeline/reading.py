"""The timeline's queries. Each result has `host`, `run`, `start` and `offset` (the row's clock offset)."""

from __future__ import annotations

from stallscope.analysis.shared.scope import START_NS, Scope, moment
from stallscope.analysis.timeline.result.frame import Frame, fetch
from stallscope.analysis.timeline.result.model import NO_PRIO, NONE
from stallscope.common.errors import StallscopeError

_START = f"{START_NS} AS start"
_OFFSET = "clock_offset_ns AS offset"
_SUGGESTED_SHARE = 0.9  # of the limit


def _or_none(column: str, name: str = "", missing: int = NONE) -> str:
    return f"ifNull(toInt64({column}), {missing}) AS {name or column}"


def _in_range(scope: Scope, table: str, length: str = "duration_ns") -> str:
    return f"{table} WHERE {scope.hosts} AND {scope.overlaps(length)}"


def _work(scope: Scope) -> str:
    return _in_range(scope, "work_spans", "ifNull(duration_ns, 0)") + " AND duration_ns IS NOT NULL"


def cpu_spans(scope: Scope) -> Frame:
    return fetch(scope, _in_range(scope, "cpu_spans"), [_START, "duration_ns"], [_OFFSET, "cpu", "known"])


def pieces(scope: Scope) -> Frame:
    stacks = _in_range(scope, "stack_intervals") + " AND NOT woken"
    source = f"""(SELECT * FROM {_in_range(scope, "thread_intervals")}) AS pieces
        GLOBAL ANY LEFT JOIN (SELECT host, run, thread, time, reason, frames FROM {stacks}) AS stacks
        USING (host, run, thread, time)"""
    numbers = [_START, "duration_ns", "earlier_ns", "throttled_ns", "began", "ended", "waker_thread"]
    numbers += [_or_none("cpu"), _or_none("irq_ns"), _or_none("prio", missing=NO_PRIO)]
    shared = [_OFFSET, "thread", "pid", "tid", "state", "waker_kind", f"({scope.threads}) AS selected"]
    texts = ["comm", "cgroup", "task_state", "syscall", "waker_name", "reason", "frames"]
    return fetch(scope, source, numbers, shared, texts)


def interrupts(scope: Scope) -> Frame:
    shared = [_OFFSET, "cpu", "kind", _or_none("irq"), "handled"]
    return fetch(scope, _in_range(scope, "interrupts"), [_START, "duration_ns"], shared, ["name"])


def lending(scope: Scope) -> Frame:
    """Also from the windows' time before the range, where a loan that reaches into it may begin."""
    source = (
        f"priority_changes WHERE {scope.hosts} AND time >= {moment('start')} AND time < {moment('until')}"
    )
    numbers = [_START, "cpu", _or_none("old_prio", missing=NO_PRIO), "new_prio", "lent", "lender_thread"]
    return fetch(scope, source, numbers, [_OFFSET, "thread"], ["lender_name"])


def work(scope: Scope) -> Frame:
    numbers = [_START, _or_none("duration_ns"), _or_none("wait_ns"), _or_none("cpu")]
    return fetch(scope, _work(scope), numbers, [_OFFSET, "thread"], ["workqueue", "function"])


def rds(scope: Scope) -> Frame:
    numbers = [_START, "window_ns AS duration_ns", _or_none("send_msg", "messages"), _or_none("bytes")]
    name = "concat(local, ' > ', peer, ' tos ', toString(tos), ' ', transport) AS connection"
    numbers.append(_or_none("send_errors", "errors"))
    return fetch(scope, _in_range(scope, "rds_windows", "window_ns"), numbers, [_OFFSET], [name])


def kernels(scope: Scope) -> dict[str, str]:
    rows = scope.query(
        f"SELECT host, argMax(kernel, time) AS release FROM health WHERE {scope.windows} GROUP BY host"
    )
    return {row["host"]: row["release"] for row in rows}


def check_size(scope: Scope, limit: int, detail_from: int) -> None:
    """Raises, with a range that fits, if there are more intervals, interrupts and work items than this."""
    sources = (_in_range(scope, "thread_intervals"), _in_range(scope, "interrupts"), _work(scope))
    spans = " UNION ALL ".join(f"SELECT {_START} FROM {source}" for source in sources)
    (found,) = scope.query(f"SELECT count() AS spans FROM ({spans})")
    if found["spans"] <= limit:
        return
    fitting = int(limit * _SUGGESTED_SHARE)
    (last,) = scope.query(f"SELECT start FROM ({spans}) ORDER BY start LIMIT 1 OFFSET {fitting}")
    fixes = ["Pick hosts with --host"] * (len(scope.host_names) > 1)
    if last["start"] > detail_from:
        beginning = f"{scope.iso(detail_from)}..{scope.iso(last['start'])}"
        fixes.append(f"Shorten the range. Its beginning fits: --since {beginning}")
    raise StallscopeError(
        f"The range holds {found['spans']:,} intervals, interrupts and work items, and the limit is "
        f"{limit:,}. Thread filters do not lower that, because any thread can hold a CPU",
        ". ".join(fixes) or "Shorten the range with --since A..B",
    )


def no_detail(scope: Scope) -> StallscopeError:
    cause = (
        f"There is no detail from {scope.clock(max(scope.start, scope.since))} to {scope.clock(scope.until)}"
    )
    ways = (
        "run `stallscope capture --nats URL --last 30s` while the collectors still hold it, "
        "collect with `--detail always`, or trace this host now with "
        "`sudo stallscope timeline --live 3s -o FILE.html`"
    )
    (latest,) = scope.query(
        f"SELECT max({START_NS} + toInt64(duration_ns)) AS last FROM cpu_spans WHERE {scope.named_hosts}"
    )
    if not latest["last"]:
        return StallscopeError(f"{cause} ({scope.selection.zone}), only summaries", f"To get detail, {ways}")
    return StallscopeError(
        f"{cause} ({scope.selection.zone}), only summaries",
        f"For the latest that is stored, use only --until {scope.iso(latest['last'])}. To get more, {ways}",
    )
