-- Lower quartiles, so that a fault may fill most of the time and still stand out.
WITH {delay:Float64} AS delay_ns, {failures:UInt64} AS failed
SELECT host, local, peer, tos, transport, count(delay_ns) AS timed,
    quantileExactLow(0.25)(delay_ns) AS usual_delay,
    quantileExactHighIf(0.5)(bytes * 1e9 / window_ns, send_msg > 0) AS usual_rate,
    max(ib_xmit) > 0 AS uses_ib,
    quantileExactLow(0.25)(failed / nullIf(failed + send_msg, 0)) AS usual_failures
FROM rds_windows
WHERE host IN {suspects:Array(String)} AND time >= {from_time:String} AND time < {until_time:String}
GROUP BY host, local, peer, tos, transport
