-- How long each of these processes' threads waited for work, by the evidence of its stack.
SELECT host, run, its_thread AS thread, sum(its_parked) AS ns
FROM (SELECT * FROM thread_pool_windows WHERE {windows:Bool} AND found_by = 'stack' AND {of_processes:Bool})
ARRAY JOIN `workers.thread` AS its_thread, `workers.parked_ns` AS its_parked
GROUP BY host, run, its_thread
