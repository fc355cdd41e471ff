"""`stallscope doctor`: tries what a host and its services need, and gives the fix for each fault."""
