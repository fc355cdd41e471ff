"""The `why` report: the verdict, then its evidence."""

from collections.abc import Sequence

from stallscope.analysis.why.result import Why
from stallscope.common import units
from stallscope.render.page import Column, Page, Row, service_column
from stallscope.schemas.user_frames import bare_name, is_own, meaning_of, with_line

_FRAMES_SHOWN, _USER_FRAMES_SHOWN = 8, 5
_LABELS = {
    "task": "behind {name}",
    "other": "behind {name}",
    "irq": "irq {name}",
    "softirq": "softirq {name}",
    "throttled": "quota of {unit}",
    "blocked": "blocked: {name}",
    "sleep": "asleep in {name}",
    "work": "work item {name}",
    "rds": "RDS {name}",
    "memory": "memory: {name}",
    "network": "the network from {name}",
    "steal": "steal (estimated)",
    "unknown": "unknown ({name})",
}


def show(page: Page, result: Why) -> None:
    judged = result.verdict[0]
    advice = [f"Try: {judged['advice']}"] if judged["advice"] else []
    shown = {
        "Its stack": _shortened(judged["user_frames"], judged["user_locations"]),
        "The culprit's": _shortened(judged["culprit_frames"], judged["culprit_locations"])
        * (judged["culprit_tid"] != judged["tid"]),
    }
    stacks = [f"  {title}: {frames}" for title, frames in shown.items() if frames]
    page.verdict(judged["text"], [*(f"  {step}" for step in judged["steps"]), *stacks, *advice])
    page.header()
    show_evidence(page, result)


def show_evidence(page: Page, result: Why) -> None:
    targeted = result.targeted
    if not targeted:
        page.table(
            "stalls",
            "The worst stalls, one for each process",
            _stall_columns(page, result, "LOST", "lost_ns"),
        )
    title = "Where the time went" if targeted else "Where the time of the worst went"
    page.table("causes", title, _cause_columns("TIME"))
    for row in [row for row in page.tables["causes"] if row["frames"]][:1]:
        frames = " < ".join(row["frames"][:_FRAMES_SHOWN]) + " < ..." * (len(row["frames"]) > _FRAMES_SHOWN)
        page.note(f"The largest stack of {_label(row)}: {frames}", "causes")
    culprits = result.culprits
    # Where they only repeat the causes, they are left to --table and JSON.
    if _adds_to_causes(result.causes, culprits) or not page.shows("causes"):
        through = Column("THROUGH", _through, hide_empty=True)
        page.table("culprits", "Culprits, with what the wakers lost", [*_cause_columns("LOST"), through])
    if targeted and (result.verdict[0]["status"] != "healthy" or not page.shows("causes")):
        page.table("stalls", "The longest stalls", _stall_columns(page, result, "LENGTH", "duration_ns"))
    steal = [
        *page.host_column(),
        Column("CPU", "cpu", str),
        Column("STEAL", "steal_ns", units.duration),
        Column("SHARE", "share", units.percent),
        Column("WORST WINDOW", lambda row: units.clock(row["worst_time"])),
        Column("ITS SHARE", "worst_share", units.percent),
    ]
    page.table("steal", "Taken by the hypervisor, which lies inside the times above", steal)


def _shortened(frames: Sequence[str] | None, locations: Sequence[str] | None) -> str:
    """The program's own frames: functions with their lines, or else offsets."""
    pairs = [
        pair for pair in zip(frames or (), locations or (), strict=True) if pair[1] and not meaning_of(*pair)
    ]
    named = [with_line(bare_name(frame), place) if is_own(frame, place) else place for frame, place in pairs]
    return " < ".join(named[:_USER_FRAMES_SHOWN]) + " < ..." * (len(named) > _USER_FRAMES_SHOWN)


def _adds_to_causes(causes: Sequence[Row], culprits: Sequence[Row]) -> bool:
    direct = {(row["kind"], row["name"], row["ns"]) for row in causes}
    return bool(culprits) and (culprits[0]["kind"], culprits[0]["name"], culprits[0]["ns"]) not in direct


def _cause_columns(heading: str) -> list[Column]:
    return [
        Column(heading, "ns", units.duration),
        Column("SHARE", "share", units.percent),
        Column("CAUSE", _label),
        Column(
            "RELATION",
            lambda row: row["relation"] if row["kind"] in ("task", "other") else "",
            hide_empty=True,
        ),
        Column("PID", lambda row: row["pid"] or "", str, hide_empty=True),
        service_column(),
    ]


def _stall_columns(page: Page, result: Why, heading: str, field: str) -> list[Column]:
    one_day = result.range["since"][:10] == result.range["until"][:10]
    return [
        *page.host_column(),
        Column("START", lambda row: units.clock(row["time"])[11 if one_day else 5 :], str),
        Column(heading, field, units.duration),
        Column("TID", "tid", str),
        Column("COMM", "comm"),
        Column("VERDICT", "verdict", wrap=True),
    ]


def _label(row: Row) -> str:
    if row["kind"] == "task" and row["relation"] not in ("own", "neighbour"):
        return str(row["name"])
    if row["kind"] == "sleep" and row["share"] is None:
        return f"its {row['name']}, asleep"
    return _LABELS.get(row["kind"], "{name}").format(name=row["name"], unit=row["unit_name"] or "its cgroup")


def _through(row: Row) -> str:
    return " < ".join(step["comm"] for step in row["chain"][1:])
