from stallscope.analysis.shared.queries import Queries

SQL = Queries(__package__)
