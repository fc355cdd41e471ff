-- Each window's steal, spread evenly over the host's busy time.
WITH shares AS (SELECT * FROM {steal_shares:Identifier})
SELECT sum(toInt64(round(run_ns * stolen))) AS ns
FROM thread_windows ASOF JOIN shares ON host = of_host AND run = of_run AND time >= opens
WHERE {victim_windows:Bool}
-- Each shard joins its own hosts' rows.
SETTINGS distributed_product_mode = 'local'
