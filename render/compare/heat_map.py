"""The `compare` report as a heat map."""

from stallscope.analysis.compare.result import Comparison, Host
from stallscope.analysis.shared.result import Question
from stallscope.render import heat_map, links
from stallscope.render.compare.tables import finding_lines, mark, platform_lines, top_thief
from stallscope.render.document import OVERVIEW, Document


def document(result: Comparison, asked: Question) -> Document:
    within = links.within(asked, result.range)
    strips = [_strip(host, within.but(host=host["host"])) for host in result.hosts]
    title = f"Share of runnable time that was stolen from {heat_map.workload_of(asked)}"
    context = heat_map.context(strips, result.series or [], "host", result.zone) | {
        "heading": title,
        "result": result,
        "findings": [*finding_lines(result), *platform_lines(result)],
        "noun": "host",
        "remarks": "Top thief",
    }
    related = [("As tables", asked.but(format="table"))]
    return Document(title, "compare/page.html", context, [heat_map.STYLE], [heat_map.SCRIPT], related)


def _strip(host: Host, there: Question) -> heat_map.Strip:
    return heat_map.Strip(
        host["host"],
        host["stolen_share"],
        " ".join(filter(None, [mark(host), top_thief(host)])) or "-",
        there.but(OVERVIEW, by="service"),
        there,
        "odd" if host["flags"] else "" if host["status"] == "ok" else "unranked",
        host["group"] or "",
    )
