SELECT toString(state) AS how, reason, sum(count) AS switches,
    sum(blocked_ns + sleep_ns + wait_ns) AS off_cpu_ns, sum(wait_ns) AS waited, max(longest_ns) AS longest
FROM stack_windows WHERE {asked_windows:Bool}
GROUP BY state, reason
ORDER BY if({by_time:Bool}, off_cpu_ns, switches) DESC, switches DESC, off_cpu_ns DESC, reason, how
