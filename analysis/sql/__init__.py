"""Run a read-only SQL query on the store.

Times are in UTC. The result says nothing of loss: the view collector_health has that.
"""
