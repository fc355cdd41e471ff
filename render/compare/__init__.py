from stallscope.render.compare import heat_map, tables
from stallscope.render.page import Renderer

RENDERER = Renderer({"table": tables.show}, not_for_terminals=["html"], document=heat_map.document)
