"""A flame graph in one HTML file that needs no network."""

from stallscope.analysis.stacks.result import Stacks
from stallscope.common import units
from stallscope.common.text import counted, plain
from stallscope.render.html import filled_page
from stallscope.render.page import Page
from stallscope.render.stacks.folded import paths


def write(page: Page, result: Stacks) -> None:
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
        for path, row in paths(result)
    ]
    covered = result.range
    asked = ", ".join(result.filters)
    data = {
        "title": plain(f"Off-CPU stacks{': ' if asked else ''}{asked}"),
        "range": plain(
            f"{covered['host'] or counted(covered['hosts'], 'host')}, {units.clock(covered['since'])} to "
            f"{units.clock(covered['until'])} {covered['tz']} ({units.duration(covered['duration_ns'])})"
        ),
        "warnings": [plain(warning) for warning in result.warnings],
        "weight": result.order,
        "words": list(words),
        "stacks": stacks,
    }
    page.stream.write(filled_page(__package__, "flame_graph", data))
