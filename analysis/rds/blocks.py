"""One host's four counters in blocks of time, as `rds_tx_funccount` gathers them."""

from collections import defaultdict
from dataclasses import replace

from stallscope.analysis.rds.counters import check_interval
from stallscope.analysis.rds.lanes import SQL
from stallscope.analysis.rds.result import Block, Blocks, Counts
from stallscope.analysis.rds.watched import Watched, rds_warnings
from stallscope.analysis.shared.scope import Scope
from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed
from stallscope.schemas.tables.rds import STAGES

CLASSIC_NS = 10 * times.SECOND


def blocks(scope: Scope, length_ns: int) -> Blocks:
    warnings = rds_warnings(scope)
    check_interval(scope, length_ns, scope.query(SQL.lane_count)[0]["lanes"])
    watched = Watched(scope, length_ns)
    if not watched.hosts:
        raise StallscopeError("No selected host counted RDS traffic in this range", ". ".join(warnings[:1]))
    if len(watched.hosts) > 1:
        raise UsageError("--format funccount is for one host", f"Choose with --host: {listed(watched.hosts)}")
    counts: defaultdict[int, Counts] = defaultdict(dict)
    for row in scope.query(SQL.stages, step=length_ns):
        for stage, calls in zip(STAGES, row["calls"], strict=True):
            if calls:
                counts[row["step"]][row["local"], row["peer"], row["tos"], stage] = calls
    ends = {step: (step + 1) * length_ns for step in watched.steps if watched.ns(None, step)}
    found = [Block(min(end, scope.end), end <= scope.end, counts[step]) for step, end in ends.items()]
    return Blocks(
        start=scope.start, blocks=carried_on({}, found), zone=scope.selection.zone, warnings=warnings
    )


def carried_on(counted: Counts, found: list[Block]) -> list[Block]:
    """With a zero for each row that only an earlier block has."""
    kept = []
    for block in found:
        counted = dict.fromkeys(counted, 0) | block.counts
        kept.append(replace(block, counts=counted))
    return kept
