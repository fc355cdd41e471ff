"""Incidents as a list, and one incident with its chain and its victims."""

from collections.abc import Sequence
from typing import Any

from stallscope.analysis.incidents.result import Incident, Incidents, Victim
from stallscope.analysis.shared.result import Question
from stallscope.render import links
from stallscope.render.blocks import MOST_ROWS, Block, Cell
from stallscope.render.document import OVERVIEW, Document
from stallscope.render.incidents import text
from stallscope.render.why import page as why

STYLE = "incidents/page.css"
_MOST_NAMED = 3


def document(result: Incidents, asked: Question) -> Document:
    # With no end, a link goes on showing an incident that goes on.
    ranged = asked.but("incidents", since=_since(result, asked), until=None, top=None)
    over_time = links.kept(ranged, OVERVIEW, ("since", "tz", "label"))
    entries = [_entry(result, row, ranged, over_time) for row in result.incidents]
    if not (asked.values("id") and entries):
        context = {"heading": "Incidents", "nothing": text.nothing(result), "all": asked.but(top=0)}
        return Document(
            "Incidents", "incidents/list.html", context | {"result": result, "entries": entries}, [STYLE]
        )
    (row,), (entry,) = result.incidents, entries
    details = result.details[row["id"]]
    one = {
        "result": result,
        "entry": entry,
        "steps": why.chain_steps(details.chain, details.question),
        "blocks": [_victims(result, details.victims, over_time)],
    }
    related = [("Explain it", details.question)]
    related += why.related(details.chain, details.question)[:3] if details.chain else []
    return Document(row["text"], "incidents/one.html", one, [STYLE, why.STYLE], related=related)


def _since(result: Incidents, asked: Question) -> str:
    whole = links.span(result.range["since"], result.range["until"])
    has_end = asked.values("until") or any(
        not value.endswith("..") and ".." in value for value in asked.values("since")
    )
    return whole if has_end else whole.partition("..")[0]


def _entry(result: Incidents, row: Incident, ranged: Question, over_time: Question) -> dict[str, Any]:
    details = result.details[row["id"]]
    services = [
        (name, _of_service(name, details.victims, over_time)) for name in row["services"][:_MOST_NAMED]
    ]
    return {
        "row": row,
        "marks": text.marks(row),
        "when": text.when(row, result),
        "opens": ranged.but(id=row["id"]),
        "explains": details.question,
        "services": services,
        "hosts": [(host, over_time.but(host=host, by="service")) for host in row["hosts"][:_MOST_NAMED]],
    }


def _of_service(name: str | None, victims: Sequence[Victim], over_time: Question) -> Question | None:
    filters = [victim.filters for victim in victims if victim.service == name and victim.filters]
    if not filters:
        return over_time.but("rds") if name else None
    (option,) = filters[0]
    return over_time.but(**{option: sorted({each[option] for each in filters if option in each})[:20]})


def _victims(result: Incidents, victims: Sequence[Victim], over_time: Question) -> Block:
    columns = [c for c in text.VICTIM_COLUMNS if not c.hide_empty or any(map(c.value, result.victims or ()))]
    rows = []
    for victim, row in zip(victims[:MOST_ROWS], result.victims or (), strict=False):
        own = {
            "HOST": over_time.but(host=victim.host, by="service"),
            "SERVICE": _of_service(victim.service, [victim], over_time),
        }
        rows.append(
            [
                Cell(
                    c.text(row),
                    "number" * bool(c.unit),
                    own.get(c.heading, victim.question),
                    c.heading in (*own, "WORST"),
                )
                for c in columns
            ]
        )
    return Block("Victims", [Cell(c.heading, "number" * bool(c.unit)) for c in columns], rows)
