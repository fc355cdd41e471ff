from stallscope.render.page import Renderer
from stallscope.render.rds import funccount, page, tables

RENDERER = Renderer({"table": tables.show, "funccount": funccount.write}, document=page.document)
