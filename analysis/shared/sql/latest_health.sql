-- Each selected host's last health row by the true time: in the range, or else on the given days before it.
WITH toUnixTimestamp64Nano(time) - {skew:Int64} AS true_start
SELECT host, argMax(toUnixTimestamp64Nano(time) + toInt64(window_ns), true_start) AS seen,
    argMax((kernel, machine, cpus, version, source, detail, last, window_ns, `probes.name`, `probes.state`,
        `probes.reason`, `labels.name`, `labels.value`), true_start) AS latest
FROM health
WHERE {collectors:Bool} AND {in_range:Bool} AND ({any_day:Bool}
    OR ((host, toDate(time)) IN {days:Array(Tuple(String, Date))} AND time < {start_time:String}))
GROUP BY host ORDER BY host
