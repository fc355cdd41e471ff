"""List the stored captures with their causes, or pin some.

Unlike other reports it covers all that is kept, unless a range is given.
"""
