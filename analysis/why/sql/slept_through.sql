-- The time of the windows in which a thread has no row, by the call that thread_lives last gave for it.
WITH toUnixTimestamp64Nano(time) - clock_offset_ns AS monotonic,
spells AS (
    SELECT host, run, thread, spell.1 AS began, ended, spell.2 AS syscall
    FROM (
        SELECT host, run, thread,
            arraySort(groupArrayIf((monotonic, toString(syscall)), exited_after_ns IS NULL)) AS calls,
            ifNull(min(monotonic + toInt64(exited_after_ns)), 0x4000000000000000) AS died
        FROM thread_lives WHERE {lives:Bool} AND {candidate:Bool} GROUP BY host, run, thread
        HAVING notEmpty(calls))
    ARRAY JOIN calls AS spell, arrayShiftLeft(arrayMap(s -> s.1, calls), 1, toInt64(died)) AS ended),
starts AS (SELECT host AS of_host, run AS of_run, thread AS of_thread, began FROM spells)
SELECT syscall, sum(greatest(0, observed - toInt64(told))) AS ns
FROM (
    SELECT host, run, thread, began, syscall,
        arraySum((a, b) -> greatest(0, least(b, ended) - greatest(a, began)), opens, closes) AS observed
    FROM spells AS s INNER JOIN {observed_spans:Identifier} AS o USING (host, run)) AS s
LEFT JOIN (
    SELECT host, run, thread, began,
        sum(run_ns + ifNull(irq_ns, 0) + wait_ns + blocked_ns + sleep_ns + unknown_ns) AS told
    FROM thread_windows
    ASOF JOIN starts ON host = of_host AND run = of_run AND thread = of_thread AND monotonic >= began
    WHERE {victim_windows:Bool} GROUP BY host, run, thread, began) AS r USING (host, run, thread, began)
WHERE (host, run, thread) NOT IN {idle:Array(Tuple(String, UInt64, UInt64))}
GROUP BY syscall ORDER BY ns DESC
-- Each shard joins its own hosts' windows to their spells.
SETTINGS distributed_product_mode = 'local'
