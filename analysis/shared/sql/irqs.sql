-- Interrupts from the windows of CPUs or of threads, for each host or for each CPU.
SELECT host, {cpu:Int32} AS place, toString(i_kind) AS kind, i_irq AS irq, i_name AS name,
    sum(i_count) AS count, sum(i_total_ns) AS total_ns, minIf(i_min_ns, i_count > 0) AS min_ns,
    sum(i_sum_ns) AS summed, max(i_max_ns) AS max_ns, sum(i_sum_squares) AS squares, count() OVER () AS found
FROM {table:Identifier}
ARRAY JOIN `irqs.kind` AS i_kind, `irqs.irq` AS i_irq, `irqs.name` AS i_name, `irqs.count` AS i_count,
    `irqs.total_ns` AS i_total_ns, `irqs.sum_ns` AS i_sum_ns, `irqs.min_ns` AS i_min_ns,
    `irqs.max_ns` AS i_max_ns, `irqs.sum_squares` AS i_sum_squares
WHERE {victim_windows:Bool}
GROUP BY host, place, i_kind, i_irq, i_name ORDER BY total_ns DESC, host, place, name, irq LIMIT {top:UInt64}
