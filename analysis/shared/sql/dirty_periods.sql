-- Each host's unbroken spans of periods whose rollups are missing or behind, at both grains. Where rows have
-- expired, a rollup that is behind still has more than they do.
WITH arraySort(groupArrayIf(toUnixTimestamp64Nano(time), is_dirty)) AS starts,
    arrayMap(start -> start + toInt64(minutes) * 60000000000, starts) AS ends
SELECT minutes, host, max(was_rolled) AS any_rolled,
    arrayFilter((edge, other) -> edge != other, starts, arrayShiftRight(ends, 1, -1)) AS opens,
    arrayFilter((edge, other) -> edge != other, ends, arrayShiftLeft(starts, 1, -1)) AS closes
FROM (
    SELECT minutes, host, time, max(rolled_writes) > 0 AS was_rolled,
        max(dirty) AND NOT (minutes < 60 AND was_rolled
            AND min(expires_from) < (SELECT {horizon:Identifier} FROM horizons)) AS is_dirty
    FROM periods WHERE {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String}
    GROUP BY minutes, host, time)
GROUP BY minutes, host
