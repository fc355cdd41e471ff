from stallscope.render.page import Renderer
from stallscope.render.why import page, tables

RENDERER = Renderer({"table": tables.show}, not_for_terminals=["html"], document=page.document)
