"""The `stacks` report for a terminal."""

from collections.abc import Iterator

from stallscope.analysis.stacks.result import Events, Stacks
from stallscope.common import units
from stallscope.common.text import counted, listed
from stallscope.render.page import Column, Page, Row

_NOTHING = "No thread left the CPU like that in this range."
_USER_SPACE = "--"


def show(page: Page, result: Stacks | Events) -> None:
    page.header()
    if isinstance(result, Events):
        _show_events(page, result)
        return
    columns = [
        Column("COUNT", "count", units.count),
        Column("OFF CPU", "off_cpu_ns", units.duration),
        Column("RUNNABLE", "wait_ns", units.duration),
        Column("LONGEST", "longest_ns", units.duration),
        Column("STATE", "state"),
        Column("REASON", "reason"),
    ]
    page.table("reasons", "Wait reasons", columns, _NOTHING)
    rows, omitted = result.stacks, result.left_out_of("stacks")
    if not rows:
        if not page.shows("reasons"):
            page.note(_NOTHING, "stacks")
        return
    cut = f" (top {len(rows):,} of {len(rows) + omitted:,}; --top 0 shows all)" if omitted else ""
    page.note(f"Stacks, innermost frame first{cut}", "stacks")
    for rank, row in enumerate(rows, 1):
        page.lines("stacks", list(_described(rank, row, with_hosts=not result.range["host"])))


def _described(rank: int, row: Row, with_hosts: bool) -> Iterator[str]:
    reason = "" if row["reason"] == row["state"] else f": {row['reason']}"
    yield (
        f"#{rank} {counted(row['count'], 'time')}, {units.duration(row['off_cpu_ns'])} off the CPU "
        f"(longest {units.duration(row['longest_ns'])}), {_situation(row)}{reason}"
    )
    yield f"   {counted(row['threads'], 'thread')}: {', '.join(row['comms'])}"
    if with_hosts:
        yield f"   {counted(len(row['hosts']), 'host')}: {listed(row['hosts'], 5)}"
    yield from (f"      {frame}" for frame in _frames(row))


def _frames(row: Row) -> tuple[str, ...]:
    user = [_USER_SPACE, *row["user_frames"]] if row["user_frames"] else []
    return *row["frames"], *user


def _situation(row: Row) -> str:
    where = {"": "outside any system call", "?": "in an unknown system call"}.get(row["syscall"])
    return f"{row['state']} {where or 'in ' + row['syscall']}"


def _show_events(page: Page, result: Events) -> None:
    rows = result.events
    numbers: dict[tuple[str, ...], int] = {}
    for row in rows:
        if row["frames"]:
            numbers.setdefault(_frames(row), len(numbers) + 1)
    covered = result.range
    one_day = len({covered["since"][:10], covered["until"][:10], *(row["time"][:10] for row in rows)}) == 1
    columns = [
        Column("TIME", "time", lambda time: units.fine_clock(time)[11 * one_day :]),
        *page.host_column(),
        Column("PID", "pid", str, spare=True),
        Column("TID", "tid", str),
        Column("COMM", "comm"),
        Column("OFF CPU", lambda row: ">" * (not row["ended"]) + units.duration(row["off_cpu_ns"]), str),
        Column("STATE", "state"),
        Column("SYSCALL", "syscall"),
        Column("REASON", "reason"),
        Column("STACK", lambda row: numbers.get(_frames(row)), "#{}".format),
    ]
    page.table("events", "Events", columns, _NOTHING)
    for frames, number in numbers.items():
        page.lines("events", [f"#{number}", *(f"      {frame}" for frame in frames)])
