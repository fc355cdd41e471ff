"""Folded stacks, which most flame graph tools read: frames from the outermost, then one number."""

from __future__ import annotations

from collections import Counter
from typing import TextIO

from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.stacks.question import Question
from stallscope.common.text import plain

OMITTED = "[smaller stacks]"


def paths(report: Report) -> list[tuple[list[str], Row]]:
    """Each stack from the outermost frame, under its state. Together they hold all of the time."""
    rows = report["stacks"]
    found = [
        ([f"[{row['state']}]", *map(plain, row["frames"][::-1] or [f"[{row['reason']}]"])], row)
        for row in rows
    ]
    if report["omitted"]["stacks"]:
        rest = {
            field: sum(row[field] for row in report["reasons"]) - sum(row[field] for row in rows)
            for field in ("count", "off_cpu_ns")
        }
        found.append(([OMITTED], {"reason": OMITTED, "hosts": [], **rest}))
    return found


def write(report: Report, question: Question, stream: TextIO) -> None:
    weights: Counter[str] = Counter()
    for path, row in paths(report):
        line = ";".join(frame.replace(";", ":") for frame in path)
        weights[line] += row["count" if question.order == "count" else "off_cpu_ns"]
    stream.writelines(f"{line} {weight}\n" for line, weight in sorted((+weights).items()))
