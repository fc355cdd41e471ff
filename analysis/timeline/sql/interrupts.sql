SELECT host, run, toUnixTimestamp64Nano(time) AS start, clock_offset_ns AS offset, duration_ns, cpu, kind,
    irq, name, handled
FROM interrupts WHERE {detail:Bool}
