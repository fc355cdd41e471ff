-- How long each host's probe was counting in each step.
SELECT host, intDiv(toUnixTimestamp64Nano(time), {step:Int64}) AS step, sum(window_ns) AS ns FROM health
WHERE {health:Bool}
    AND ({counting:Bool}
        OR (host, {period_start:DateTime64}) GLOBAL IN (
            SELECT DISTINCT host, time FROM rds_windows WHERE {windows:Bool} AND host IN {uncounted:Array(String)}))
GROUP BY host, step
