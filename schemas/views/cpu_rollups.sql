-- One CPU in one period. task_ns, idle_ns, irq_ns and unknown_ns sum to observed_ns.
SELECT
    host,  -- the host's name
    time,  -- when the period starts, in UTC
    minutes,  -- the period's length: 5 or 60. Choose one, since both hold the same time
    run,  -- the collector run
    cpu,  -- CPU number
    window_ns AS observed_ns,  -- the part of the period that the collector observed
    task_ns,  -- running threads, less measured interrupts
    idle_ns,  -- idle, less measured interrupts
    irq_ns,  -- in interrupts; null if not measured
    unknown_ns,  -- events were lost or not reported
    wait_ns,  -- the summed waits of threads queued here
    switches,  -- context switches
    steal_ns  -- taken by the hypervisor; null if not measured
FROM cpu_windows_rollup
