"""The RDS probe's side in the collector: when to attach, and how its records become rows."""
