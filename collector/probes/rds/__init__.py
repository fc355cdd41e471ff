"""The RDS probe: when to attach, and how its records become rows."""
