"""A flame graph in one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import TextIO

from stallscope.analysis.shared.result import Report
from stallscope.analysis.stacks.question import Question
from stallscope.common import units
from stallscope.common.text import counted, plain
from stallscope.render.stacks.folded import paths


def write(report: Report, question: Question, stream: TextIO) -> None:
    words: dict[str, int] = {}

    def word(text: str) -> int:
        return words.setdefault(plain(text), len(words))

    stacks = [
        {
            "path": [word(frame) for frame in path],
            "reason": word(row["reason"]),
            "hosts": [word(host) for host in row["hosts"]],
            "count": row["count"],
            "time": row["off_cpu_ns"],
        }
        for path, row in paths(report)
    ]
    covered = report["range"]
    asked = ", ".join([*question.syscalls, *question.states, *question.reasons])
    data = {
        "title": plain(f"Off-CPU stacks{': ' if asked else ''}{asked}"),
        "range": plain(
            f"{covered['host'] or counted(covered['hosts'], 'host')}, {units.clock(covered['since'])} to "
            f"{units.clock(covered['until'])} {covered['tz']} ({units.duration(covered['duration_ns'])})"
        ),
        "warnings": [plain(warning) for warning in report["warnings"]],
        "weight": question.order,
        "words": list(words),
        "stacks": stacks,
    }
    script = _asset("flame_graph.js")
    page = Template(_asset("flame_graph.html")).substitute(
        style=_asset("flame_graph.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no name can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    stream.write(page)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("ascii")
