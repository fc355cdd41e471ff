SELECT host, reason, sum(blocked_ns) AS ns FROM stack_windows WHERE {windows:Bool} AND {threads:Bool}
GROUP BY host, reason HAVING ns > 0
