from stallscope.render.incidents import page, text
from stallscope.render.page import Renderer

RENDERER = Renderer({"table": text.show}, document=page.document)
