-- How long each of these processes' threads waited for work, by the evidence of its stack.
-- A thread that was alone at first is in two rows of the windows before its pool was found.
SELECT host, run, thread, sum(in_window) AS ns FROM (
    SELECT host, run, its_thread AS thread, max(its_parked) AS in_window
    FROM (SELECT * FROM thread_pool_windows WHERE {windows:Bool} AND found_by = 'stack' AND {of_processes:Bool})
    ARRAY JOIN `workers.thread` AS its_thread, `workers.parked_ns` AS its_parked
    GROUP BY host, run, its_thread, time)
GROUP BY host, run, thread
