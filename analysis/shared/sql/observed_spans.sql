-- Each run's unbroken spans of windows in the range, on its monotonic clock.
SELECT host, run, arrayFilter((edge, other) -> edge != other, starts, arrayShiftRight(ends, 1, -1)) AS opens,
    arrayFilter((edge, other) -> edge != other, ends, arrayShiftLeft(starts, 1, -1)) AS closes
FROM (
    SELECT host, run, arraySort(groupArray(toUnixTimestamp64Nano(time) - clock_offset_ns)) AS starts,
        arraySort(groupArray(toUnixTimestamp64Nano(time) - clock_offset_ns + toInt64(window_ns))) AS ends
    FROM health WHERE {health:Bool} GROUP BY host, run)
