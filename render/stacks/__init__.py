from stallscope.render.page import Renderer
from stallscope.render.stacks import flame_graph, folded, pprof, tables

RENDERER = Renderer(
    {"table": tables.show, "folded": folded.write, "pprof": pprof.write},
    not_for_terminals=("pprof",),
    document=flame_graph.document,
)
