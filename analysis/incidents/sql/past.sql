-- The hours in which causes like these stalled each service for the threshold within a minute.
SELECT its_cause, its_service, groupUniqArray(intDiv(minute, 60)) AS hours
FROM (
    WITH {programs:Array(String)} AS programs, {sort:String} AS sort,
        toUnixTimestamp64Nano(time) + began_offset_ns AS begins
    SELECT {cause:Tuple(String, String, String)} AS its_cause, {victim_service:String} AS its_service,
        intDiv(toUnixTimestamp64Nano(time), 60000000000) AS minute
    FROM stall_windows
    WHERE {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String} AND stalled
        AND match(its_cause.2, {name_pattern:String}) AND (host, toDate(time)) GLOBAL IN (
            -- This reads few columns, and spares the days on which a host had nothing that long.
            SELECT host, toDate(time) FROM stall_windows
            WHERE {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String} AND stalled
            GROUP BY host, toDate(time), intDiv(toUnixTimestamp64Nano(time), 60000000000)
            HAVING sum(lost_ns) >= {threshold:Int64})
    GROUP BY host, its_cause, its_service, minute
    HAVING least(sum({excess:Int64}), toInt64(intervalLengthSum(begins, begins + toInt64(span_ns)))) >= {threshold:Int64})
GROUP BY its_cause, its_service
