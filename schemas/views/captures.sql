-- One capture on one host: a span of detail, and why it was shipped.
SELECT
    host,  -- the host's name
    time,  -- when the span starts, in UTC
    duration_ns,  -- the span of detail that the host had
    run,  -- the collector run; thread ids are unique within one host and run
    id,  -- the capture; the same on every host that one request or RDS stall reached
    cause,  -- request, wait, blocked, work, rds or peer
    name,  -- the thread, work item or connection that stalled; for peer, the host that saw the stall
    nullIf(tid, 0) AS tid,  -- the thread that stalled; null if none did
    if(stall_ns IS NULL, NULL, addNanoseconds(time, stall_offset_ns))
    AS stall_time,  -- when the stall began; null for request and peer
    stall_ns,  -- how long it had lasted when it was noticed; null for request and peer
    missing_ns,  -- what it lacks: holes in the span, and any start of its stall before it
    suppressed,  -- stalls of this cause that the rate limit passed over since its last capture
    retention = 'keep' AS pinned  -- whether it never expires
FROM capture_spans
