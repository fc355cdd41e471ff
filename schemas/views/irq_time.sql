-- One interrupt source on one CPU in one window, softirqs in ksoftirqd included.
-- Over any rows, the mean is sum(sum_ns) / sum(count), and the variance is
-- sum(sum_squares) / sum(count) less the mean's square.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run; thread ids are unique within one host and run
    cpu,  -- CPU number
    `irqs.kind` AS kind,  -- irq (device, timer or IPI) or softirq
    `irqs.irq` AS irq,  -- the device's or softirq's number; null for timer and IPI vectors
    `irqs.name` AS name,  -- the handlers, vector or softirq
    `irqs.count` AS count,  -- handled interrupts that ended in the window
    `irqs.total_ns` AS total_ns,  -- time inside the window, less nested interrupts, declined ones included
    `irqs.sum_ns` AS sum_ns,  -- the summed lengths of the counted interrupts
    if(count = 0, NULL, `irqs.min_ns`) AS min_ns,  -- the shortest counted; null if none
    if(count = 0, NULL, `irqs.max_ns`) AS max_ns,  -- the longest counted; null if none
    `irqs.sum_squares` AS sum_squares,  -- the summed squares of their lengths, in ns squared
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM cpu_windows
ARRAY JOIN `irqs.kind`, `irqs.irq`, `irqs.name`, `irqs.count`, `irqs.total_ns`, `irqs.sum_ns`,
  `irqs.min_ns`, `irqs.max_ns`, `irqs.sum_squares`
