SELECT toString(call) AS syscall, sum(slept) AS asleep, sum(held) AS blocked
FROM thread_windows
ARRAY JOIN `sleeps.syscall` AS call, `sleeps.sleep_ns` AS slept, `sleeps.blocked_ns` AS held
WHERE {victim_windows:Bool} GROUP BY call
