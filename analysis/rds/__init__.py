"""Show how each RDS connection's send path moves, across the cluster.

To find what went wrong and when: stallscope rds --stalls
"""
