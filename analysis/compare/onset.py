"""A measure step by step: when a host began to stand out, and what was new on it then."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from stallscope.analysis.compare.figures import SQL, Figures
from stallscope.analysis.compare.folding import Fold, shown_name
from stallscope.analysis.compare.peers import Finding
from stallscope.analysis.compare.result import Program
from stallscope.analysis.compare.rule import BLOCKED, Key, Measure, Ratio, worst_episode
from stallscope.analysis.compare.thefts import NEW_CPUS, NEW_FACTOR
from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import Sql
from stallscope.analysis.shared.scope import Scope
from stallscope.schemas.services import unit_of

ONSET_STEPS = 720
_MOST_APPEARED = 3
_STOLEN = "wait_ns + ifNull(irq_ns, 0)"
_TERMS = ("table", "named", "part", "whole", "measured")
_MEASURES = {
    "stolen": ("thread_windows", "''", _STOLEN, f"run_ns + {_STOLEN}", "{threads:Bool}"),
    "blocked": ("thread_windows", "''", "blocked_ns", f"run_ns + {_STOLEN} + blocked_ns", "{threads:Bool}"),
    "reason": ("stack_windows", "reason", "blocked_ns", "0", "{threads:Bool}"),
    "steal": ("cpu_windows", "''", "assumeNotNull(steal_ns)", "window_ns", "steal_ns IS NOT NULL"),
    "workqueue": ("work_windows", "workqueue", "wait_ns", "arraySum(`waits.count`)", "1"),
}

Series = dict[int, Ratio]  # by each step's start


@dataclass(frozen=True)
class Episode:
    start: int
    end: int
    began: bool  # the host was seen within its limit before it
    ended: bool  # and after it
    ratio: Ratio


def step_length(scope: Scope, hosts: Iterable[Figures], most_steps: int) -> int:
    """Whole windows, so that none is split between steps."""
    window = scope.sources.grain_ns or max(1, *(host.covered.window_ns for host in hosts))
    return max(1, -(-(scope.end - scope.start) // (window * most_steps))) * window


def series(
    scope: Scope, hosts: Collection[str], key: Key, step_ns: int, fold: Fold = str
) -> dict[tuple[str, str], Series]:
    """By host and name. A key with a name gives the series of all that measure's names."""
    measure = "reason" if key.measure is Measure.BLOCKED and key.name else key.measure.value
    chosen = scope.on_hosts(hosts)
    found: dict[tuple[str, str], Series] = defaultdict(dict)
    for row in chosen.query(
        SQL.series, step=step_ns, **dict(zip(_TERMS, map(Sql, _MEASURES[measure]), strict=True))
    ):
        steps = found[row["host"], fold(row["named"]) if key.measure is Measure.WORKQUEUE else row["named"]]
        so_far = steps.get(row["step"], Ratio(0, 0))
        steps[row["step"]] = Ratio(so_far.part + row["part"], so_far.whole + row["whole"])
    if measure != "reason":
        return found
    wholes = series(scope, hosts, BLOCKED, step_ns)
    return {
        (host, reason): {
            step: Ratio(steps[step].part if step in steps else 0, all_reasons.whole)
            for step, all_reasons in wholes[host, ""].items()
        }
        for (host, reason), steps in found.items()
    }


def episodes(scope: Scope, findings: Sequence[Finding], fold: Fold) -> list[Episode | None]:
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
        _episode(found[f.key.measure, bool(f.key.name)].get((f.host.host, f.key.name), {}), f, step_ns)
        for f in findings
    ]


def _episode(steps: Series, finding: Finding, step_ns: int) -> Episode | None:
    starts = [start for start, ratio in steps.items() if ratio.whole]
    ratios = [steps[start] for start in starts]
    worst = worst_episode(ratios, finding.norm.limit)
    if not worst:
        return None
    covered = finding.host.covered
    return Episode(
        start=max(starts[worst[0]], covered.first),
        end=min(starts[worst[-1]] + step_ns, covered.last),
        began=worst[0] > 0,
        ended=worst[-1] < len(starts) - 1,
        ratio=Ratio(sum(ratios[i].part for i in worst), sum(ratios[i].whole for i in worst)),
    )


def appeared(scope: Scope, onsets: Mapping[str, Episode], fold: Fold) -> list[Program]:
    """The programs, of the workload or not, that used far more CPU in a host's episode than before it."""
    if not onsets:
        return []
    bounds = {
        "chosen": list(onsets),
        "starts": [episode.start for episode in onsets.values()],
        "ends": [episode.end for episode in onsets.values()],
    }
    rows = scope.on_hosts(onsets).query(SQL.before_and_during, **bounds)
    observed = {row["host"]: row for row in rows if row["observed"]}
    programs = defaultdict(list)
    for row in (row for row in rows if not row["observed"]):
        programs[row["host"], fold(row["comm"])].append(row)
    new: defaultdict[str, list[Program]] = defaultdict(list)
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
                    "unit": unit_of(cgroup) or None,
                    "cpus": during,
                    "earlier_cpus": before,
                    "unit_name": unit_name(cgroup) or None,
                }
            )
    return [
        row
        for host in onsets
        for row in sorted(new[host], key=lambda row: (-row["cpus"], row["name"]))[:_MOST_APPEARED]
    ]
