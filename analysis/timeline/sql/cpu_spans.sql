SELECT host, run, toUnixTimestamp64Nano(time) AS start, clock_offset_ns AS offset, duration_ns, cpu, known
FROM cpu_spans WHERE {detail:Bool}
