"""Show which hosts report, their probes, and what they lost.

Silent hosts come first, however long ago they were last seen.
"""
