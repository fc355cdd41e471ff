"""A measure step by step: when a host began to stand out, and what was new on it then."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from stallscope.analysis.compare.blame import NEW_CPUS, NEW_FACTOR
from stallscope.analysis.compare.figures import RUNNABLE_NS, STOLEN_NS, Figures
from stallscope.analysis.compare.folding import Fold, shown_name
from stallscope.analysis.compare.peers import Finding
from stallscope.analysis.compare.rule import BLOCKED, Key, Measure, Ratio, worst_stretch
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import START_NS, Scope
from stallscope.schemas.services import cgroup_name

ONSET_STEPS = 720
_MOST_APPEARED = 3
_CHOSEN = "host IN {chosen:Array(String)}"

Series = dict[int, Ratio]  # by each step's start


@dataclass(frozen=True)
class Stretch:
    start: int
    end: int
    began: bool  # the host was seen within its limit before it
    ended: bool  # and after it
    ratio: Ratio


def step_length(scope: Scope, hosts: Iterable[Figures], most_steps: int) -> int:
    """Whole windows, so that none is split between steps."""
    window = max(1, *(host.covered.window_ns for host in hosts))
    return max(1, -(-(scope.end - scope.start) // (window * most_steps))) * window


def series(
    scope: Scope, hosts: Collection[str], key: Key, step_ns: int, fold: Fold = str
) -> dict[tuple[str, str], Series]:
    """By host and name. A key with a name gives the series of all that measure's names."""
    workload = f"AND {scope.threads}"
    table, name, part, whole, condition = {
        (Measure.STOLEN, False): ("thread_windows", "''", STOLEN_NS, RUNNABLE_NS, workload),
        (Measure.BLOCKED, False): (
            "thread_windows",
            "''",
            "blocked_ns",
            f"blocked_ns + {RUNNABLE_NS}",
            workload,
        ),
        (Measure.BLOCKED, True): ("stack_windows", "reason", "blocked_ns", "0", workload),
        (Measure.STEAL, False): ("cpu_windows", "''", "steal_ns", "window_ns", "AND steal_ns IS NOT NULL"),
        (Measure.WORKQUEUE, True): ("work_windows", "workqueue", "wait_ns", "arraySum(`waits.count`)", ""),
    }[key.measure, bool(key.name)]
    found: dict[tuple[str, str], Series] = defaultdict(dict)
    for row in scope.query(
        f"""SELECT host, {name} AS named, intDiv({START_NS}, {step_ns:d}) * {step_ns:d} AS step,
                sum({part}) AS part, sum({whole}) AS whole
            FROM {table} WHERE {_CHOSEN} AND {scope.windows} {condition}
            GROUP BY host, named, step ORDER BY step""",
        chosen=hosts,
    ):
        steps = found[row["host"], fold(row["named"]) if table == "work_windows" else row["named"]]
        so_far = steps.get(row["step"], Ratio(0, 0))
        steps[row["step"]] = Ratio(so_far.part + row["part"], so_far.whole + row["whole"])
    if table != "stack_windows":
        return found
    wholes = series(scope, hosts, BLOCKED, step_ns)
    return {
        (host, reason): {
            step: Ratio(steps[step].part if step in steps else 0, all_reasons.whole)
            for step, all_reasons in wholes[host, ""].items()
        }
        for (host, reason), steps in found.items()
    }


def stretches(scope: Scope, findings: Sequence[Finding], fold: Fold) -> list[Stretch | None]:
    """One for each finding."""
    if not findings:
        return []
    step_ns = step_length(scope, (finding.host for finding in findings), ONSET_STEPS)
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.key.measure, bool(finding.key.name)].append(finding)
    found = {
        source: series(scope, {each.host.host for each in group}, group[0].key, step_ns, fold)
        for source, group in alike.items()
    }
    return [
        _stretch(found[f.key.measure, bool(f.key.name)].get((f.host.host, f.key.name), {}), f, step_ns)
        for f in findings
    ]


def _stretch(steps: Series, finding: Finding, step_ns: int) -> Stretch | None:
    starts = [start for start, ratio in steps.items() if ratio.whole]
    ratios = [steps[start] for start in starts]
    worst = worst_stretch(ratios, finding.norm.limit)
    if not worst:
        return None
    covered = finding.host.covered
    return Stretch(
        start=max(starts[worst[0]], covered.first),
        end=min(starts[worst[-1]] + step_ns, covered.last),
        began=worst[0] > 0,
        ended=worst[-1] < len(starts) - 1,
        ratio=Ratio(sum(ratios[i].part for i in worst), sum(ratios[i].whole for i in worst)),
    )


def appeared(scope: Scope, onsets: Mapping[str, Stretch], fold: Fold) -> list[Row]:
    """The programs, of the workload or not, that used far more CPU in a host's stretch than before it."""
    if not onsets:
        return []
    bounds = {
        "chosen": list(onsets),
        "starts": [stretch.start for stretch in onsets.values()],
        "ends": [stretch.end for stretch in onsets.values()],
    }
    periods = f"""WITH indexOf({{chosen:Array(String)}}, host) AS place,
        {START_NS} < {{starts:Array(Int64)}}[place] AS before,
        NOT before AND {START_NS} < {{ends:Array(Int64)}}[place] AS during"""
    observed = {
        row["host"]: row
        for row in scope.query(
            f"""{periods}
                SELECT host, sumIf(window_ns, before) AS before_ns, sumIf(window_ns, during) AS during_ns
                FROM health WHERE {_CHOSEN} AND {scope.collectors} AND {scope.overlaps()} GROUP BY host""",
            **bounds,
        )
    }
    programs = defaultdict(list)
    for row in scope.query(
        f"""{periods}
            SELECT host, comm, sumIf(run_ns, before) AS before_ns, sumIf(run_ns, during) AS during_ns,
                argMaxIf((pid, cgroup), run_ns, during) AS busiest
            FROM thread_windows WHERE {_CHOSEN} AND {scope.windows} GROUP BY host, comm""",
        **bounds,
    ):
        programs[row["host"], fold(row["comm"])].append(row)
    new = defaultdict(list)
    for (host, folded), rows in programs.items():
        before, during = (
            sum(row[period] for row in rows) / max(1, observed[host][period])
            for period in ("before_ns", "during_ns")
        )
        if during >= max(NEW_CPUS, NEW_FACTOR * before):
            pid, cgroup = max(rows, key=lambda row: row["during_ns"])["busiest"]
            new[host].append(
                {
                    "host": host,
                    "time": scope.iso(onsets[host].start),
                    "name": shown_name(folded, {row["comm"] for row in rows if row["during_ns"]}),
                    "pid": pid or None,
                    "unit": cgroup_name(cgroup) or None,
                    "cpus": during,
                    "earlier_cpus": before,
                }
            )
    return [
        row
        for host in onsets
        for row in sorted(new[host], key=lambda row: (-row["cpus"], row["name"]))[:_MOST_APPEARED]
    ]
