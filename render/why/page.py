"""The `why` report as a page: the sentence, its chain and stacks, and what those threads did around then."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from stallscope.analysis.shared.result import Question
from stallscope.analysis.why.result import Lane, Node, Why
from stallscope.render import links
from stallscope.render.blocks import Blocks
from stallscope.render.document import OVERVIEW, Document
from stallscope.render.why.tables import show_evidence
from stallscope.schemas.user_frames import is_own

STYLE = "why/page.css"
STATES = {
    "run": "running",
    "wait": "waiting for a CPU",
    "blocked": "blocked",
    "sleep": "asleep",
    "unknown": "not known",
}
_LEVELS = 10  # of a lane's height


@dataclass(frozen=True)
class _Step:
    node: Node
    question: Question | None
    frames: Sequence[tuple[str, str, bool]]  # the last is whether it is the program's own


def document(result: Why, asked: Question) -> Document:
    (verdict,) = result.verdict
    during = links.within(asked, result.range)
    if verdict["status"] == "stalled":
        during = during.but(since=links.span(verdict["since"], verdict["until"]))
    around = result.surroundings
    context = {
        "result": result,
        "verdict": verdict,
        "steps": chain_steps(result.chain, during),
        "lanes": [(lane.node, _paths(lane)) for lane in around.lanes] if around else [],
        "states": STATES,
        "blocks": Blocks(result, asked).filled(show_evidence, result),
    }
    return Document(verdict["text"], "why/page.html", context, [STYLE], related=related(result.chain, during))


def chain_steps(chain: Sequence[Node], during: Question) -> list[_Step]:
    def question(node: Node) -> Question | None:
        if not node.host or not (node.tid or node.pid):
            return None
        return _of_thread(during, node)

    return [
        _Step(node, question(node), [(*frame, is_own(*frame)) for frame in node.frames]) for node in chain
    ]


def related(chain: Sequence[Node], during: Question) -> list[tuple[str, Question]]:
    victim = next((node for node in chain[:1] if node.host), None)
    theirs = _of_thread(during, victim) if victim and (victim.tid or victim.pid) else during
    on_host = links.kept(theirs, OVERVIEW)
    return [
        ("Timeline", theirs.but("timeline")),
        ("Flame graph", theirs.but("stacks", user=True)),
        ("Thieves", theirs.but("thieves")),
        *([("Its host over time", on_host.but(by="service"))] if victim else []),
    ]


def _of_thread(during: Question, node: Node) -> Question:
    ids: dict[str, Any] = {"tid": node.tid} if node.tid else {"pid": node.pid}
    return links.kept(during, "why", ("since", "tz")).but(host=node.host, **ids)


def _paths(lane: Lane) -> dict[str, str]:
    """For each state, an SVG path of its part of each column. They are stacked from the top."""
    paths, filled = {}, [0.0] * len(next(iter(lane.shares.values())))
    for state in (state for state in STATES if state in lane.shares):
        after = [below + share for below, share in zip(filled, lane.shares[state], strict=True)]
        spans = (
            (round(top * _LEVELS), round(bottom * _LEVELS)) for top, bottom in zip(filled, after, strict=True)
        )
        pieces, left = [], 0
        for (top, bottom), alike in groupby(spans):
            width = len(list(alike))
            pieces += [f"M{left} {top}h{width}V{bottom}H{left}z"] * (bottom > top)
            left += width
        paths[state], filled = "".join(pieces), after
    return paths
