"""A flame graph, under each program's and thread's name."""

from stallscope.analysis.shared.result import Question
from stallscope.analysis.stacks.result import Stacks
from stallscope.common.text import plain
from stallscope.render.document import Document
from stallscope.render.stacks.folded import paths


def document(result: Stacks, asked: Question) -> Document:
    words: dict[str, int] = {}

    def word(text: str) -> int:
        return words.setdefault(plain(text), len(words))

    owners = [*result.owners, ()]  # the last is for the stacks that were left out
    stacks = [
        {
            "owner": [word(name) for name in owner],
            "path": [word(frame) for frame in path],
            "reason": word(row["reason"]),
            "hosts": [word(host) for host in row["hosts"]],
            "count": row["count"],
            "time": row["off_cpu_ns"],
        }
        for (path, row), owner in zip(paths(result), owners, strict=False)
    ]
    filters = ", ".join([*asked.thread_names(), *result.filters])
    title = f"Off-CPU stacks{': ' if filters else ''}{filters}"
    data = {"weight": result.order, "words": list(words), "stacks": stacks}
    return Document(
        title,
        "stacks/flame_graph.html",
        {"heading": title, "result": result, "data": data},
        ["stacks/flame_graph.css"],
        ["stacks/flame_graph.js"],
        [("As tables", asked.but(format="table"))],
    )
