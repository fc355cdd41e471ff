"""The switches as lines for a terminal. There can be a million, so they are streamed in fixed widths."""

from functools import cache

from stallscope.analysis.timeline.result.model import Switches
from stallscope.common import units
from stallscope.common.text import plain
from stallscope.render.page import MISSING, Page, fitted_cell

_NAME = 15


@cache
def _name(text: str | None, width: int = _NAME) -> str:
    return fitted_cell(MISSING if text is None else plain(text), width, right=False)


def _duration(ns: int | None) -> str:
    return MISSING if ns is None else units.duration(ns)


def write_table(page: Page, result: Switches) -> None:
    page.header()
    stream = page.stream
    # With several hosts, theirs takes the place of the waker's column.
    fleet = len(result.timeline.hosts) > 1

    def line(time: str, cpu: object, tid: object, names: tuple[str | None, ...], *cells: str) -> str:
        host, comm, waker, following = map(_name, names)
        slept, waited, ran, state = cells
        middle = f"{cpu:>3} {tid:>7} {comm} {slept:>6} {waited:>6} {ran:>6} {state:<2}"
        parts = (host, middle, following) if fleet else (middle, following, waker)
        return f"{time:<15} {' '.join(parts)}".rstrip() + "\n"

    stream.write(
        "\n"
        + line("TIME", "CPU", "TID", ("HOST", "THREAD", "WOKEN BY", "NEXT"), "SLEPT", "WAITED", "RAN", "ST")
    )
    for row in result.stream:
        stream.write(
            line(
                units.fine_clock(row["time"])[11:],
                row["cpu"],
                MISSING if row["tid"] is None else row["tid"],
                (row["host"], row["comm"], row["waker_name"], row["next_comm"]),
                *map(_duration, (row["sleep_ns"], row["wait_ns"], row["run_ns"])),
                row["state"] or MISSING,
            )
        )
    if omitted := result.left_out_of("switches"):
        stream.write(f"\n{omitted:,} more; --top 0 shows all\n")
