"""Show what each RDS connection sends and receives, across the cluster.

To find what went wrong and when: stallscope rds --stalls
"""
