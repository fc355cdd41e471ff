SELECT toUnixTimestamp64Nano(time) AS start FROM thread_intervals WHERE {detail:Bool}
UNION ALL SELECT toUnixTimestamp64Nano(time) FROM interrupts WHERE {detail:Bool}
UNION ALL SELECT toUnixTimestamp64Nano(time) FROM work_spans WHERE {detail:Bool}
