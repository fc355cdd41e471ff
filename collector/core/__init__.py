"""Events become intervals and sums here, fed alike by live probes and imported traces.

All that is done for every event is C, in `native/`. The accountant tells it where to cut time into slices and
windows. docs/accounting.md has the definitions and the error bounds.
"""
