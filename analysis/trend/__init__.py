"""Show the time that hosts or services lost, step by step.

It is the heat map: the share of runnable time that was stolen, the time blocked, and the longest stall.
"""
