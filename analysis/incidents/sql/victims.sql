-- Each service on each host, with each cause that stalled it for the threshold within one minute.
-- Threads that were stalled at the same time count once towards that.
SELECT host, its_cause, its_service, its_background, min(first) AS since, sum(n) AS stalls, max(longest) AS worst_ns,
    sum(lost) AS lost_ns, sum(weight) AS stalled_ns, max(worst) AS telling, argMax(goes_on, last) AS is_open,
    arraySlice(arraySort(groupArray((last, first, weight))), -{spells:Int64}) AS latest, count() OVER () AS found
FROM (
    SELECT host, s.1 AS its_cause, s.2 AS its_service, s.3 AS its_background, intDiv(s.5, 60000000000) AS minute,
        min(s.4) AS first, max(s.5) AS last, count() AS n, max(s.6) AS longest, sum(s.6) AS lost, max(s.8) AS goes_on,
        least(sum(s.7), toInt64(intervalLengthSum(s.4, s.5))) AS weight, max(s.9) AS worst
    FROM (
        WITH {programs:Array(String)} AS programs, {sort:String} AS sort, toUnixTimestamp64Nano(time) AS opens,
            opens + began_offset_ns AS begins, begins + toInt64(span_ns) AS ends,
            -- A request or a lock says more than a broken rhythm or a wait for a CPU.
            if(evidence IN ('', 'rhythm'), 1, 2) * lost_ns AS rank
        SELECT host, argMax(({cause:Tuple(String, String, String)}, {victim_service:String}, {background:Bool}, begins, ends, lost_ns,
            {excess:Int64}, ongoing, (rank, begins, ends, opens, run, stall, tid, toString(comm))),
            opens - clock_offset_ns) AS s
        FROM stall_windows WHERE {windows:Bool} AND {threads:Bool} AND stalled
        GROUP BY host, run, stall)
    GROUP BY host, its_cause, its_service, its_background, minute HAVING weight >= {threshold:Int64})
-- What is behind an address may change, so each hour of it is looked into by itself.
GROUP BY host, its_cause, its_service, its_background, if(its_cause.1 = 'remote', intDiv(minute, 60), 0)
ORDER BY its_background, stalled_ns DESC, host, its_cause, its_service, since LIMIT {most:UInt64}
