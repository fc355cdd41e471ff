"""Reports: functions from a store and a selection to plain data."""
