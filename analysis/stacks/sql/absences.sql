-- The last piece of an absence speaks for all: the stack of a long block can be read after it began.
WITH toUnixTimestamp64Nano(time) - toInt64(earlier_ns) AS origin
SELECT host, min(origin) AS left_at, max(earlier_ns + duration_ns) AS off_cpu_ns, max(ended) AS over,
    argMax(pid, earlier_ns) AS last_pid, argMax(tid, earlier_ns) AS last_tid,
    argMax(comm, earlier_ns) AS last_comm, argMax(stack, earlier_ns) AS last_stack,
    argMax(toString(state), earlier_ns) AS last_state, argMax(syscall, earlier_ns) AS last_syscall,
    argMax(reason, earlier_ns) AS last_reason, argMax({frames:Identifier}, earlier_ns) AS text,
    argMax({user_stack:String}, earlier_ns) AS program, count() OVER () AS found
FROM stack_intervals WHERE {detail:Bool} AND {of_these_threads:Bool} AND {asked:Bool}
GROUP BY host, run, thread, origin - clock_offset_ns
ORDER BY off_cpu_ns * {by_time:Bool} DESC, left_at, host, last_tid LIMIT {top:UInt64}
