from stallscope.render.compare import heat_map, tables
from stallscope.render.page import Renderer

RENDERER = Renderer({"table": tables.show, "html": heat_map.write}, not_for_terminals=["html"])
