"""A finding as one sentence."""

from stallscope.analysis.compare.peers import Against, Finding
from stallscope.analysis.compare.result import Difference, thief_phrase
from stallscope.analysis.compare.rule import Measure
from stallscope.common import units


def sentence(finding: Finding, name: str | None, difference: Difference | None) -> str:
    host, value, usual = finding.host.host, finding.ratio.value, finding.norm.usual
    measure = finding.key.measure
    if difference:
        lost = f"{host} loses {units.percent(difference['share'])} to {thief_phrase(difference)}"
        if finding.peers.against is not Against.FLEET:
            return f"{lost}, {_theirs(finding, units.percent(difference['usual_share']))}"
        highest, peers = difference["highest_share"], difference["peers"]
        others = "the other hosts" if peers == len(finding.peers.members) - 1 else f"{peers} other hosts"
        return f"{lost}, {others} {f'at most {units.percent(highest)}' if highest else 'nothing'}"
    if measure is Measure.WORKQUEUE:
        delay = f"{host}'s work items wait {units.duration(value)} on average in the queue {name}"
        return f"{delay}, {_theirs(finding, units.duration(usual))}"
    share = units.percent(value)
    lost = {
        Measure.STOLEN: f"loses {share} of its runnable time",
        Measure.BLOCKED: f"is blocked {share} of the time" + (f" ({name})" if name else ""),
        Measure.STEAL: f"loses {share} of its CPUs to the hypervisor",
    }[measure]
    return f"{host} {lost}, {_theirs(finding, units.percent(usual))}"


def _theirs(finding: Finding, figure: str) -> str:
    first = finding.peers.members[0].host
    return {
        Against.FLEET: f"the median host {figure}",
        Against.OTHER: f"{first} {figure}",
        Against.BASELINE: f"against {figure} in the baseline"
        + ("" if first == finding.host.host and len(finding.peers.members) == 1 else " of other hosts"),
    }[finding.peers.against]
