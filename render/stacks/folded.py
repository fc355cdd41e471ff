"""Folded stacks, which most flame graph tools read: frames from the outermost, then one number."""

from collections import Counter

from stallscope.analysis.stacks.result import Stacks
from stallscope.common.text import plain
from stallscope.render.page import Page, Row

OMITTED, NO_USER_STACK = "[smaller stacks]", "[no user stack]"


def _frames(row: Row) -> list[str]:
    user = [] if row["user_frames"] is None else row["user_frames"] or [NO_USER_STACK]
    return [*(row["frames"] or [f"[{row['reason']}]"]), *user]


def paths(result: Stacks) -> list[tuple[list[str], Row]]:
    """Each stack from the outermost frame, under its state. Together they hold all of the time."""
    rows = result.tables()["stacks"]
    found = [([f"[{row['state']}]", *map(plain, _frames(row)[::-1])], row) for row in rows]
    if result.left_out_of("stacks"):
        rest = {
            field: sum(row[field] for row in result.tables()["reasons"]) - sum(row[field] for row in rows)
            for field in ("count", "off_cpu_ns")
        }
        found.append(([OMITTED], {"reason": OMITTED, "hosts": [], **rest}))
    return found


def write(page: Page, result: Stacks) -> None:
    weights: Counter[str] = Counter()
    for path, row in paths(result):
        line = ";".join(frame.replace(";", ":") for frame in path)
        weights[line] += row["count" if result.order == "count" else "off_cpu_ns"]
    page.stream.writelines(f"{line} {weight}\n" for line, weight in sorted((+weights).items()))
