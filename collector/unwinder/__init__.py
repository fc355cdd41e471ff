"""The process that turns a copy of a stack into frames. It reads binaries that any user may have made.

So it runs as nobody, can open nothing, and gets each file from the keeper. It imports only the standard
library and light parts of stallscope, to stay small.
"""
