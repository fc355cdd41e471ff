"""One host's four counters in blocks of time, as `rds_tx_funccount` gathers them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stallscope.analysis.rds.counters import check_interval
from stallscope.analysis.rds.lanes import Lanes
from stallscope.analysis.rds.watched import STEP, Watched, rds_warnings
from stallscope.analysis.shared.scope import resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed
from stallscope.schemas.tables.rds import STAGES

if TYPE_CHECKING:
    from stallscope.store import Store

CLASSIC_NS = 10 * times.SECOND
Counts = dict[tuple[str, str, int, str], int]  # by local, peer, TOS and stage; none is zero


@dataclass(frozen=True)
class Block:
    end: int
    whole: bool  # False if the data stops before the block's time is up
    counts: Counts


@dataclass(frozen=True)
class Blocks:
    start: int
    blocks: list[Block]  # none for time that was not watched
    warnings: list[str]


def blocks(store: Store, selection: Selection, lanes: Lanes, length_ns: int) -> Blocks:
    scope = lanes.bind(resolve(store, selection))
    condition, warnings = lanes.condition(scope), rds_warnings(scope)
    (size,) = scope.query(f"SELECT uniqExact(local, peer, tos) AS lanes FROM rds_windows WHERE {condition}")
    check_interval(scope, length_ns, size["lanes"])
    watched = Watched(scope, length_ns)
    if not watched.hosts:
        raise StallscopeError("No selected host counted RDS traffic in this range", ". ".join(warnings[:1]))
    if len(watched.hosts) > 1:
        raise UsageError("--format funccount is for one host", f"Choose with --host: {listed(watched.hosts)}")
    counts: defaultdict[int, Counts] = defaultdict(dict)
    for row in scope.query(
        f"""SELECT {STEP} AS step, local, peer, tos, [{", ".join(f"sum({name})" for name in STAGES)}] AS calls
            FROM rds_windows WHERE {condition} GROUP BY step, local, peer, tos""",
        step=length_ns,
    ):
        for stage, calls in zip(STAGES, row["calls"], strict=True):
            if calls:
                counts[row["step"]][row["local"], row["peer"], row["tos"], stage] = calls
    ends = {step: (step + 1) * length_ns for step in watched.steps if watched.ns(None, step)}
    found = [Block(min(end, scope.end), end <= scope.end, counts[step]) for step, end in ends.items()]
    return Blocks(scope.start, found, warnings)
