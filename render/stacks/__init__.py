from stallscope.render.page import Renderer
from stallscope.render.stacks import flame_graph, folded, tables

RENDERER = Renderer({"table": tables.show, "folded": folded.write, "html": flame_graph.write})
