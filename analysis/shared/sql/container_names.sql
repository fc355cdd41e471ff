-- The latest names of each cgroup that had threads in the range. The host is left open, for peers.
SELECT cgroup, argMax(tuple(namespace, pod, container), time) AS names FROM container_names
WHERE time >= {from_time:String} AND time < {to_time:String}
GROUP BY cgroup ORDER BY max(time) DESC, cgroup LIMIT {most:UInt64}
