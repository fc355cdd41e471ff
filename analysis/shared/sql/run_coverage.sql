-- Each run's windows, losses and probes. Gaps are on the monotonic clock, where no step makes one.
WITH toUnixTimestamp64Nano(time) AS opens, opens + toInt64(window_ns) AS closes,
    arraySort(groupArray((opens - clock_offset_ns, toInt64(window_ns), closes))) AS w
SELECT host, min(opens) AS first, max(closes) AS last, max({longest_window:UInt64}) AS longest,
    sum(window_ns) AS observed,
    arrayFilter(gap -> gap.2 > 0,
        arrayMap((a, b) -> (a.3, b.1 - a.1 - a.2), arrayPopBack(w), arrayPopFront(w))) AS gaps,
    sumMap(arrayMap((p, n) -> concat(p, ' ', n), `losses.probe`, `losses.name`), `losses.count`) AS lost,
    groupUniqArray((`probes.name`, `probes.state`, `probes.reason`)) AS probe_sets
FROM health WHERE {health:Bool}
GROUP BY host, run ORDER BY host, first
-- Each shard finishes its own groups, or it would send every window.
SETTINGS distributed_group_by_no_merge = 2
