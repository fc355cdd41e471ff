-- The time that these threads spent in each state, in each column of a picture.
SELECT host, tid, toString(state) AS its_state,
    sumMap(touched, arrayMap(c -> least(closes, (c + 1) * {column_ns:Int64}) - greatest(opens, c * {column_ns:Int64}),
        touched)) AS parts
FROM (
    SELECT host, tid, state, greatest(toUnixTimestamp64Nano(time) - {since:Int64}, 0) AS opens,
        least(toUnixTimestamp64Nano(time) + toInt64(duration_ns), {until:Int64}) - {since:Int64} AS closes,
        range(intDiv(opens, {column_ns:Int64}), intDiv(closes - 1, {column_ns:Int64}) + 1) AS touched
    FROM thread_intervals WHERE {detail:Bool} AND (host, tid) IN {drawn:Array(Tuple(String, UInt32))})
GROUP BY host, tid, its_state
