"""The timeline's rows as frames. Each has `host`, `run`, `start` and `offset` (the row's clock offset)."""

import numpy as np

from stallscope.analysis.shared.queries import Queries, Sql
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.timeline.result.frame import Frame
from stallscope.analysis.timeline.result.model import NO_PRIO
from stallscope.common import times
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Text

SQL = Queries(__package__)
_SUGGESTED_SHARE = 0.9  # of the limit


def cpu_spans(scope: Scope) -> Frame:
    return _fetch(scope, SQL.cpu_spans, "duration_ns", "cpu known")


def other_frames(scope: Scope) -> dict[str, Frame]:
    """The scope must have its impostors."""
    scope = scope.binding(no_prio=NO_PRIO, to_time=times.sql_time(scope.end + times.HOUR))
    return {
        "pieces": _fetch(
            scope,
            SQL.pieces,
            "duration_ns earlier_ns throttled_ns began ended waker_thread cpu irq_ns prio",
            "thread pid tid state waker_kind selected ksoftirqd",
            "comm cgroup task_state syscall waker_name reason frames user_frames",
        ),
        "stall_stacks": _fetch(scope, SQL.stall_stacks, "duration_ns step_tid", "", "doing call user_frames"),
        "interrupts": _fetch(scope, SQL.interrupts, "duration_ns", "cpu kind irq handled", "name"),
        "lending": _fetch(
            scope, SQL.lending, "cpu old_prio new_prio lent lender_thread", "thread", "lender_name"
        ),
        "work": _fetch(scope, SQL.work, "duration_ns wait_ns cpu", "thread", "workqueue function"),
        "rds": _fetch(scope, SQL.rds, "duration_ns messages bytes errors", "", "connection"),
    }


def _fetch(scope: Scope, query: Sql, numbers: str, shared: str, texts: str = "") -> Frame:
    """These columns of the query. A null becomes NONE.

    The store answers in JSON, so rows that agree in `texts` and in the integers `shared` come as one row,
    with all their `numbers` in one string that numpy reads at once.
    """
    per_row, per_group, words = (
        names.split() for names in (f"start {numbers}", f"run offset {shared}", f"host {texts}")
    )
    keys = [*(f"ifNull(toInt64({name}), -1)" for name in per_group), *(f"toString({name})" for name in words)]
    line = ", ".join(f"toString(ifNull(toInt64({name}), -1)), ' '" for name in per_row)
    groups = scope.query(SQL.packed, rows=query, keys=Sql(", ".join(keys)), line=Sql(line))
    groups.sort(key=lambda group: group["shared"])  # so that the same rows give the same page
    counts = np.array([group["row_count"] for group in groups], np.int64)
    packed = np.fromstring("".join(group.pop("packed") for group in groups), np.int64, sep=" ")
    frame = Frame(**dict(zip(per_row, packed.reshape(-1, len(per_row)).T, strict=True)))
    for index, name in enumerate([*per_group, *words]):
        values = [group["shared"][index] for group in groups]
        if name in words:
            text = Text.of(values)
            frame[name] = Text(text.codes.repeat(counts), text.words)
        else:
            frame[name] = np.array(values, np.int64).repeat(counts)
    return frame


def check_size(scope: Scope, limit: int, detail_from: int) -> None:
    """Raises, with a range that fits, if there are more intervals, interrupts and work items than this."""
    (found,) = scope.query(SQL.span_count, starts=SQL.starts)
    if found["spans"] <= limit:
        return
    (last,) = scope.query(SQL.nth_start, starts=SQL.starts, n=int(limit * _SUGGESTED_SHARE))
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
    span = (
        f"{scope.clock(max(scope.start, scope.since))} to {scope.clock(scope.until)} ({scope.selection.zone})"
    )
    last = scope.query(SQL.last_detail)[0]["last"]
    lead = (
        f"For the latest that is stored, use only --until {scope.iso(last)}. To get more"
        if last
        else "To get detail"
    )
    return StallscopeError(
        f"There is no detail from {span}, only summaries",
        f"{lead}, run `stallscope capture --nats URL --last 30s` while the collectors still hold it, "
        "collect with `--detail always`, or trace this host now with "
        "`sudo stallscope timeline --live 3s -o FILE.html`",
    )
