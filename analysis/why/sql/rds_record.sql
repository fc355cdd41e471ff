-- The stall of a reader's own that covered the most of a span.
WITH toUnixTimestamp64Nano(time) + began_offset_ns AS begins,
    (least(begins + toInt64(span_ns), {closes:Int64}) - greatest(begins, {opens:Int64})) * (lost_ns / span_ns) AS shared
SELECT *, begins, shared FROM stall_windows
WHERE {during:Bool} AND role = '' AND shared > 0
    AND if(resource_kind = 'stopped', pid = {process:UInt32}, stalled AND tid = {thread:UInt32})
ORDER BY shared DESC, time DESC LIMIT 1
