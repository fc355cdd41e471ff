-- As steal_in_runs.sql, on each CPU.
WITH shares AS (SELECT * FROM {steal_shares:Identifier})
SELECT sum(toInt64(round((duration_ns - ifNull(irq_ns, 0)) * stolen))) AS ns
FROM thread_intervals
ASOF JOIN shares ON host = of_host AND run = of_run AND toUInt16(assumeNotNull(cpu)) = place AND time >= opens
WHERE {victim:Bool} AND {begins_inside:Bool} AND state = 'run'
SETTINGS distributed_product_mode = 'local'
