-- One CPU in one window. task_ns, idle_ns, irq_ns and unknown_ns sum to window_ns.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run; thread ids are unique within one host and run
    cpu,  -- CPU number
    task_ns,  -- running threads, less measured interrupts
    idle_ns,  -- idle, less measured interrupts
    irq_ns,  -- in interrupts; null if not measured
    unknown_ns,  -- events were lost or not reported
    wait_ns,  -- the summed waits of threads queued here; it can exceed the window
    switches,  -- context switches
    steal_ns,  -- taken by the hypervisor, in 10 ms steps; null if not measured
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM cpu_windows
