-- Hosts and names are listed by their time. The 1 keeps those that have none.
WITH blocked_ns + sleep_ns + wait_ns AS away_ns,
    sumMap([toString(host)], [away_ns + 1]) AS by_host, sumMap([toString(comm)], [away_ns + 1]) AS by_comm
SELECT stack, toString(state) AS how, syscall, any({frames:Identifier}) AS text, argMax(reason, time) AS why,
    sum(count) AS switches, sum(away_ns) AS off_cpu_ns, sum(wait_ns) AS waited, max(longest_ns) AS longest,
    {thread_count:UInt64} AS threads, arraySort((name, ns) -> (-ns, name), by_host.1, by_host.2) AS hosts,
    arraySlice(arraySort((name, ns) -> (-ns, name), by_comm.1, by_comm.2), 1, 5) AS comms,
    {user_stack:String} AS program, {owner:String} AS owner, count() OVER () AS found
FROM stack_windows WHERE {asked_windows:Bool}
-- Collectors of different versions may judge one stack differently; without a stack, the reason is all.
GROUP BY stack, if(stack = 0, reason, ''), if({offsets:Bool}, concat(sites, reason), ''), state, syscall, program,
    owner
ORDER BY if({by_time:Bool}, off_cpu_ns, switches) DESC, switches DESC, off_cpu_ns DESC,
    text, how, syscall, why, program, owner LIMIT {top:UInt64}
