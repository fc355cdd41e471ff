-- The timing of each host's last summary that came through a broker.
WITH toUnixTimestamp64Nano(sent) AS departed, toUnixTimestamp64Nano(time) - {skew:Int64} AS true_start
SELECT host, argMax(departed - toUnixTimestamp64Nano(`end`), true_start) AS lag_ns,
    argMax(departed - toUnixTimestamp64Nano(received), true_start) AS skew_ns
FROM batches WHERE {hosts:Bool} AND {begins_inside:Bool} AND tier = 'summary' AND sent IS NOT NULL
GROUP BY host
