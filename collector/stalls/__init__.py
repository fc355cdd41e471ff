"""Makes a window's stall records: who waited long, for what, and who held that up. docs/why.md has the rules.

history  what each thread did lately, from the core and the probes' facts
finding  the waits in that which may be stalls
chains   from one wait to its holder, and on to the first that waited for nobody
requests the links of those that go through sockets
judging  whether a chain is a stall, and who its culprit is
stacks   the user stacks that are evidence, or name the functions of a chain
workers  what a saturated pool waited for
records  joins them across windows, and bounds the rows
"""
