SELECT toString(call) AS syscall, sum(held) AS blocked,
    sumIf(slept, (host, run, thread) NOT IN {idle:Array(Tuple(String, UInt64, UInt64))}) AS asleep
FROM thread_windows
ARRAY JOIN `sleeps.syscall` AS call, `sleeps.sleep_ns` AS slept, `sleeps.blocked_ns` AS held
WHERE {victim_windows:Bool} GROUP BY call
