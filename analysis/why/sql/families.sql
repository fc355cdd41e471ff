SELECT DISTINCT host, run, pid, family FROM thread_windows
WHERE {windows:Bool} AND {on_victim_host:Bool} AND family != 0 AND comm IN {names:Array(String)}
LIMIT {most:UInt64}
