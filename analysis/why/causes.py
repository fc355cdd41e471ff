"""The selected threads' observed time, split from the summaries with nothing left over."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.result import Row, share
from stallscope.analysis.shared.scope import START_NS, Scope
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.schemas.tables.stacks import FRAME_SEPARATOR

_MONOTONIC = f"{START_NS} - clock_offset_ns"


@dataclass
class Split:
    threads: list[Row]  # rows of `victims.thread_totals`
    ns: Counter[Blame]
    stacks: dict[Blame, Row]  # for a blocked cause, the `syscall` and `frames` of its largest stack

    def total(self, *kinds: str) -> int:
        return sum(ns for cause, ns in self.ns.items() if cause.kind in kinds)


def split(scope: Scope) -> Split:
    threads = scope.query(victims.thread_totals(scope))
    if not threads:
        raise victims.no_thread(scope)
    found = Split(threads, _stolen(scope), {})
    found.ns[blame.RUNNING] += sum(row["ran"] for row in threads)
    found.ns[blame.UNKNOWN] += sum(row["lost"] for row in threads)
    calls = scope.query(
        f"""SELECT toString(call) AS syscall, sum(slept) AS asleep, sum(held) AS blocked FROM thread_windows
            ARRAY JOIN `sleeps.syscall` AS call, `sleeps.sleep_ns` AS slept, `sleeps.blocked_ns` AS held
            WHERE {victims.victim_windows(scope)} GROUP BY call"""
    )
    _add_sleeps(scope, found, calls)
    _add_blocks(scope, found, calls)
    found.ns = +found.ns
    return found


def cause_rows(found: Split, top: int) -> tuple[list[Row], int]:
    """Beyond `top`, causes are folded into one row, so that the sum holds. Also returns how many were."""
    ranked = sorted(found.ns.items(), key=lambda item: (-item[1], item[0].kind, item[0].name))
    folded = ranked[top:] if top and len(ranked) > top + 1 else []
    if folded:
        rest = Blame("rest", f"{len(folded):,} smaller causes"), sum(ns for _, ns in folded)
        ranked = sorted([*ranked[:top], rest], key=lambda item: -item[1])
    whole, no_stack = found.ns.total(), {"syscall": None, "frames": None}
    rows = [
        {**cause.fields(), "ns": ns, "share": share(ns, whole), **found.stacks.get(cause, no_stack)}
        for cause, ns in ranked
    ]
    return rows, len(folded)


def _stolen(scope: Scope) -> Counter[Blame]:
    fields = ("kind", "thread", "pid", "tid", "name", "cgroup", "ns")
    # Forked workers are a workload's own too, if they share a name and were asked about together.
    sibling = "t_name = comm AND (host, run, t_thread) IN {victims:Array(Tuple(String, UInt64, UInt64))}"
    rows = scope.query(
        f"""SELECT toString(t_kind) AS kind, t_name AS name, t_cgroup AS path,
                (t_pid != 0 AND t_pid = pid) OR ({sibling}) AS own, sum(t_ns) AS ns,
                if(min((host, run, t_pid)) = max((host, run, t_pid)), any(t_pid), 0) AS only_pid,
                if(min((host, run, t_tid)) = max((host, run, t_tid)), any(t_tid), 0) AS only_tid
            FROM thread_windows ARRAY JOIN {", ".join(f"`thieves.{field}` AS t_{field}" for field in fields)}
            WHERE {victims.victim_windows(scope)} GROUP BY t_kind, t_name, t_cgroup, own"""
    )
    stolen: Counter[Blame] = Counter()
    for row in rows:
        stolen[_thief(row)] += row["ns"]
    return stolen


def _thief(row: Row) -> Blame:
    kind, name, own = row["kind"], row["name"], bool(row["own"])
    if kind == "task":
        return Blame(kind, name, row["path"] or None, own, row["only_pid"] or None, row["only_tid"] or None)
    if kind == "other":
        return Blame(kind, blame.SMALL_THIEVES, own=own)
    if kind == "throttled":
        return blame.quota(name)
    return {"wakeup": blame.WAKEUP, "unknown": blame.UNKNOWN}.get(kind, Blame(kind, name))


def _add_sleeps(scope: Scope, found: Split, calls: list[Row]) -> None:
    for call in calls:
        found.ns[blame.asleep(call["syscall"])] += call["asleep"]
    rowless = sum(row["all_sleep"] for row in found.threads) - sum(call["asleep"] for call in calls)
    if rowless <= 0:
        return
    for call in _slept_through(scope):
        ns = min(rowless, call["ns"])
        found.ns[blame.asleep(call["syscall"])] += ns
        rowless -= ns
    found.ns[blame.asleep("?")] += rowless


def _slept_through(scope: Scope) -> list[Row]:
    """The windows in which a thread has no row, by the call that thread_lives last gave for it."""
    selected = "(host, run, thread) IN {candidates:Array(Tuple(String, UInt64, UInt64))}"
    spells = f"""
        SELECT host, run, thread, spell.1 AS began, ended, spell.2 AS syscall FROM (
            SELECT host, run, thread,
                arraySort(groupArrayIf(({_MONOTONIC}, toString(syscall)), exited_after_ns IS NULL)) AS spells,
                ifNull(min({_MONOTONIC} + toInt64(exited_after_ns)), {2**62}) AS died
            FROM thread_lives WHERE {victims.lives_in_range(scope)} AND {selected}
            GROUP BY host, run, thread HAVING notEmpty(spells))
        ARRAY JOIN spells AS spell, arrayShiftLeft(arrayMap(s -> s.1, spells), 1, toInt64(died)) AS ended"""
    in_rows = f"""
        SELECT w.host AS host, w.run AS run, w.thread AS thread, s.began AS began, sum(w.ns) AS told FROM (
            SELECT host, run, thread, {_MONOTONIC} AS opened,
                run_ns + ifNull(irq_ns, 0) + wait_ns + blocked_ns + sleep_ns + unknown_ns AS ns
            FROM thread_windows WHERE {victims.victim_windows(scope)}) AS w
        ASOF JOIN ({spells}) AS s
            ON w.host = s.host AND w.run = s.run AND w.thread = s.thread AND w.opened >= s.began
        GROUP BY host, run, thread, began"""
    seen = f"""
        SELECT host, run, thread, began, syscall,
            arraySum((a, b) -> greatest(0, least(b, ended) - greatest(a, began)), opens, closes) AS observed
        FROM ({spells}) AS s INNER JOIN ({victims.observed_stretches(scope)}) AS o USING (host, run)"""
    return scope.query(
        f"""SELECT syscall, sum(greatest(0, observed - toInt64(told))) AS ns
            FROM ({seen}) AS s LEFT JOIN ({in_rows}) AS r USING (host, run, thread, began)
            GROUP BY syscall ORDER BY ns DESC"""
    )


def _add_blocks(scope: Scope, found: Split, calls: list[Row]) -> None:
    """thread_windows has the amounts, and the stacks only name them."""
    unnamed = +Counter({call["syscall"]: call["blocked"] for call in calls})
    if not unnamed:
        return
    stacks = scope.query(
        f"""SELECT syscall, reason, sum(held) AS ns, argMax(frames, held) AS largest FROM (
                SELECT syscall, reason, frames, sum(blocked_ns) AS held FROM stack_windows
                WHERE {victims.victim_windows(scope)} AND blocked_ns > 0 AND stack != 0
                GROUP BY syscall, reason, frames)
            GROUP BY syscall, reason ORDER BY ns DESC"""
    )
    for stack in stacks:
        cause = blame.blocked(stack["reason"], stack["syscall"])
        ns = min(stack["ns"], unnamed[stack["syscall"]])
        unnamed[stack["syscall"]] -= ns
        found.ns[cause] += ns
        frames = stack["largest"].split(FRAME_SEPARATOR)
        found.stacks.setdefault(cause, {"syscall": stack["syscall"] or None, "frames": frames})
    for syscall, ns in unnamed.items():
        found.ns[blame.blocked("", syscall)] += ns


def only_thread(scope: Scope, thread: Row, start: int, end: int) -> Scope:
    """The scope of one thread over the windows from `start` to `end`."""
    key = [(thread["host"], thread["run"], thread["thread"])]
    selection = replace(scope.selection, hosts=(), labels={}, comms=(), cgroups=(), pids=(), tids=())
    bound = {"victim_hosts": [thread["host"]], "victims": key, "candidates": key}
    return replace(
        scope,
        selection=replace(selection, hosts=[thread["host"]], tids=[thread["tid"]]),
        since=start,
        until=end,
        start=start,
        end=end,
        host_names=(thread["host"],),
        bound={**scope.bound, **bound},
    )
