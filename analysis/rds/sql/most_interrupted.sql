-- Each host's most interrupted CPU.
SELECT host, cpu, sum(irq_ns) AS irq, irq / sum(window_ns) AS share,
    sumMap(arrayMap(name -> toString(name), `irqs.name`), `irqs.total_ns`) AS taken
FROM cpu_windows WHERE {windows:Bool} GROUP BY host, cpu ORDER BY share DESC, cpu LIMIT 1 BY host
