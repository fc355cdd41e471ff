"""List the stored captures with their causes.

Unlike other reports it covers all that is kept, unless a range is given. --pin keeps captures for ever.
"""
