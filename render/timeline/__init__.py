from stallscope.analysis.timeline.result.model import Switches
from stallscope.common import units
from stallscope.common.text import counted
from stallscope.render.page import Renderer
from stallscope.render.timeline.html import document
from stallscope.render.timeline.ktr import write_ktr
from stallscope.render.timeline.perfetto import definitions, write_perfetto
from stallscope.render.timeline.table import write_table


def _summary(result: Switches) -> str:
    hosts, length = result.timeline.hosts, units.duration(result.range["duration_ns"])
    intervals = counted(sum(len(host.intervals) for host in hosts), "interval")
    return f"{length} of {counted(len(hosts), 'host')}, {intervals}"


RENDERER = Renderer(
    {
        "table": write_table,
        "perfetto": lambda page, result: write_perfetto(result.timeline, page.stream.buffer),
        "ktr": lambda page, result: write_ktr(result.timeline, page.stream.buffer),
    },
    not_for_terminals=["html", "perfetto"],
    check=lambda format: format == "perfetto" and definitions(),
    summary=_summary,
    document=document,
)
