-- The interrupt that held one of these CPUs longest: in long runs, or in windows that it nearly filled.
SELECT cpu, toString(kind) AS its_kind, toString(name) AS its_name,
    sum(if(4 * total_ns >= 3 * window_ns, total_ns, max_ns * (max_ns >= {long_wait:UInt64}))) AS ns
FROM cpu_windows
ARRAY JOIN `irqs.kind` AS kind, `irqs.name` AS name, `irqs.total_ns` AS total_ns, `irqs.max_ns` AS max_ns
WHERE {during:Bool} AND has({cpus:Array(UInt16)}, cpu)
GROUP BY cpu, its_kind, its_name ORDER BY ns DESC, cpu, its_name LIMIT 1
