"""The `rds` reports. docs/rds.md defines every field and rule.

Other reports get the stalls in a scope from `findings.find_stalls`.
"""
