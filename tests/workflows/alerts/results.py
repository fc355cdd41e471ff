"""Results of `incidents` with only what alerts read of them."""

from stallscope.analysis.incidents.result import Details, Incidents, Victim
from stallscope.analysis.shared.result import Question

WHY = Question("why")


def victim(host, spells, service="db", **more):
    return Victim(host, service, spells, spells[0].start, 1, 0, 0, 0, False, WHY, **more)


def result_of(victims, hosts, ongoing=True, is_settled=True):
    """`victims` are by culprit, whose name is also the id."""
    rows = [{"id": name, "name": name, "relation": "lock", "ongoing": ongoing} for name in victims]
    details = {name: Details(WHY, each, is_settled=is_settled) for name, each in victims.items()}
    return Incidents(rows, None, range=None, details=details, hosts=hosts)
