SELECT sumResampleArray(0, 256, 1)(`on_cpu.count`, `on_cpu.bucket`) AS merged_on_cpu,
    sumResampleArray(0, 256, 1)(`off_cpu.count`, `off_cpu.bucket`) AS merged_off_cpu,
    sumResampleArray(0, 256, 1)(`waits.count`, `waits.bucket`) AS merged_wait
FROM thread_windows WHERE {victim_windows:Bool}
