"""Stacks and wait reasons with their counts and times.

`count` is the switches in the range. `off_cpu_ns` is the time in the range from those switches, and from
earlier ones, until the thread ran again; `wait_ns` is the part of it in which the thread was runnable.
"""

from stallscope.analysis.shared.result import Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.stacks.collected import collection_warnings, user_warnings
from stallscope.analysis.stacks.request import PARTS, SQL, StacksRequest
from stallscope.analysis.stacks.result import Reason, Stack, Stacks
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.stacks import FRAME_SEPARATOR
from stallscope.schemas.user_frames import UserStack

_NAMES = {"how": "state", "why": "reason", "switches": "count", "waited": "wait_ns", "longest": "longest_ns"}


def totals(scope: Scope, request: StacksRequest) -> Stacks:
    reasons = [shaped(Reason, _renamed(row)) for row in scope.query(SQL.reasons)]
    warnings = collection_warnings(scope, request, bool(reasons), Tier.SUMMARY)
    leaders = scope.query(SQL.leaders) if request.format == "html" else []
    rows = scope.query(
        SQL.stacks,
        owner=PARTS["owned" if request.format == "html" else "unowned"],
        processes=[row["process"] for row in leaders] or [""],
        leaders=[row["leader"] for row in leaders] or [""],
    )
    warnings += user_warnings(scope, request, [(row["switches"], row["program"][0]) for row in rows])
    if left_out(rows) and len(rows) != scope.selection.top:
        warnings.append(f"Only {len(rows):,} stacks are listed at once. Narrow the range or the filters")
    return Stacks(
        [
            shaped(
                Stack,
                _renamed(row),
                stack=stack_name(row["stack"]),
                frames=split_frames(row["text"]),
                user_frames=user_frames(*row["program"]) if request.user else None,
            )
            for row in rows
        ],
        reasons,
        range=scope.range(),
        omitted={"stacks": left_out(rows)},
        warnings=warnings,
        order=request.order(),
        filters=[*request.syscall, *request.state, *request.reason],
        owners=[tuple(dict.fromkeys(row["owner"])) for row in rows],
    )


def _renamed(row: Row) -> Row:
    """The queries name their results apart from the columns that they read."""
    return {_NAMES.get(name, name): value for name, value in row.items()}


def stack_name(stack: int) -> str | None:
    """As text, because JSON's readers lose digits of a 64-bit number."""
    return f"{stack:016x}" if stack else None


def split_frames(text: str) -> list[str]:
    return text.split(FRAME_SEPARATOR) if text else []


def user_frames(functions: str, locations: str) -> list[str]:
    return [
        f"{function} [{place}]" if place else function
        for function, place in UserStack(functions, locations).frames()
    ]
