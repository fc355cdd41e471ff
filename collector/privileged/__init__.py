"""The code that runs as root: the keeper and the loader that it starts.

It uses only the standard library (and, in the loader, bcc), imports its siblings relatively, and runs
on Python 3.9, because the loader runs under whichever Python has the distribution's bcc.
"""
