-- Those of these names that mostly ran above the fair class, whose priorities begin at 100.
SELECT comm, cgroup FROM thread_intervals
WHERE {on_victim_host:Bool} AND {begins_inside:Bool} AND state = 'run' AND comm IN {names:Array(String)}
GROUP BY comm, cgroup HAVING 2 * sumIf(duration_ns, prio < 100) > sum(duration_ns)
