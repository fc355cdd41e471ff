"""The `rds` reports as pages."""

import math
from dataclasses import replace

from stallscope.analysis.rds.result import Matrix, RdsResult, Stalls
from stallscope.analysis.shared.result import Question
from stallscope.render import links
from stallscope.render.blocks import Block, Cell, as_tables
from stallscope.render.document import Document
from stallscope.render.page import Row
from stallscope.render.rds import tables

_SHADES = 5


def document(result: RdsResult, asked: Question) -> Document:
    plain = asked.but(matrix=None, stalls=None, interval=None, by=None, table=None)
    views = [("Connections", plain), ("Matrix", plain.but(matrix=True)), ("Findings", plain.but(stalls=True))]
    heading = {Matrix: "RDS, from each host to each peer", Stalls: "RDS stalls"}.get(type(result), "RDS")
    only = asked.value("table")
    if not isinstance(result, Matrix) or not result.matrix:
        return replace(as_tables(heading, tables.show, result, asked, only), related=views)
    since = links.span(result.range["since"], result.range["until"])
    grids = [_grid(result, name, plain.but(since=since, until=None)) for name in tables.grids(result)]
    context = {"heading": heading, "range": result.range, "warnings": result.warnings, "blocks": grids}
    return Document(heading, "html/report.html", context, ["rds/page.css"], related=views)


def _grid(result: Matrix, name: str, connections: Question) -> Block:
    title, unit = tables.GRIDS[name]
    is_of_sends = name == "send_msg_per_s"
    sent: dict[tuple[str, str], Row] = {(row["host"], row["peer"]): row for row in result.matrix}
    hosts = list(dict.fromkeys(host for host, _ in sent))
    peers = sorted({peer for _, peer in sent}, key=lambda peer: (peer not in hosts, peer))
    most = max(row[name] or 0 for row in sent.values())

    def cell(row: Row | None) -> Cell:
        if not row:
            return Cell("·", "number")
        rate = row[name]
        shade = math.ceil(_SHADES * rate / most) if rate else 0
        question = connections.but(host=row["host"], peer=result.addresses[row["host"], row["peer"]])
        look = f"number shade-{shade}" + " failing" * bool(is_of_sends and row["send_errors"])
        return Cell("-" if rate is None else unit(rate), look, question)

    rows = [[Cell(h, "", connections.but(host=h)), *(cell(sent.get((h, p))) for p in peers)] for h in hosts]
    title += ". A dot is no connection in use, and a frame is one with failed sends" * is_of_sends
    return Block(title, [Cell("FROM"), *(Cell(peer, "number") for peer in peers)], rows)
