-- Each run's unbroken spans of windows in the range, on its monotonic clock.
SELECT host, run, groupArrayArray(own_opens) AS opens, groupArrayArray(own_closes) AS closes
FROM (
    WITH arraySort(groupArray(toUnixTimestamp64Nano(time) - clock_offset_ns)) AS starts,
        arraySort(groupArray(toUnixTimestamp64Nano(time) - clock_offset_ns + toInt64(window_ns))) AS ends
    SELECT host, run, arrayFilter((edge, other) -> edge != other, starts, arrayShiftRight(ends, 1, -1)) AS own_opens,
        arrayFilter((edge, other) -> edge != other, ends, arrayShiftLeft(starts, 1, -1)) AS own_closes
    FROM health WHERE {health:Bool} GROUP BY host, run
    -- Each shard sends spans, and not every window. A run is on two of them once a shard has been added.
    SETTINGS distributed_group_by_no_merge = 1)
GROUP BY host, run
