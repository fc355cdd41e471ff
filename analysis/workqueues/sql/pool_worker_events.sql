-- Each sleep and wake-up of these workers, and whether only its stack told a sleep from a wait for work.
WITH toUnixTimestamp64Nano(time) AS ns
SELECT host, run, thread, ns AS at, began = 'wakeup' AS is_wakeup, toString(syscall) AS call,
    toUInt8(sleep_kind) AS kind, waker_name, (host, run, thread, ns) GLOBAL IN (
        SELECT host, run, its_thread, toUnixTimestamp64Nano(time) + its_offset
        FROM (SELECT * FROM thread_pool_windows WHERE {pool_windows:Bool})
        ARRAY JOIN `blocks.thread` AS its_thread, `blocks.offset_ns` AS its_offset) AS is_block,
    count() OVER () AS found
FROM thread_intervals
WHERE {detail:Bool} AND {event_in_range:Bool}
    AND (began = 'wakeup' OR (began = 'switch' AND state IN ('sleep', 'blocked')))
    AND (host, run, thread) GLOBAL IN (
        SELECT host, run, arrayJoin(`workers.thread`) FROM thread_pool_windows WHERE {pool_windows:Bool})
ORDER BY at, host, thread LIMIT {top:UInt64}
