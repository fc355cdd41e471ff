SELECT host, cpu, name
FROM cpu_windows ARRAY JOIN `irqs.kind` AS kind, `irqs.name` AS name, `irqs.total_ns` AS ns
WHERE {windows:Bool} AND {on_victim_host:Bool} AND kind = 'softirq'
GROUP BY host, cpu, name ORDER BY sum(ns) DESC, name LIMIT 1 BY host, cpu
