"""Text traces that other tools wrote, as batches. `detect.read_trace` is the way in.

The first pass parses lines into records, learns what the trace holds, and sorts the records on disk. The
second looks ahead for what contradicts each. The third turns them into the events that live probes send,
for the same accounting. The loops over lines and records are in `native/`.
"""
