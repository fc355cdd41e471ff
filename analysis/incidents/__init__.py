"""List what is wrong, one row for each cause, and alert on it.

Stall records and RDS findings are grouped by culprit, across threads and hosts. A host that has stopped
reporting is an incident too.
"""
