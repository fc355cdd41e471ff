-- The busiest groups' counters in each period. They are named apart from the columns, which ClickHouse
-- would otherwise replace by them everywhere.
SELECT tuple({group:String}) AS key, cityHash64({group:String}) AS id,
    intDiv(toUnixTimestamp64Nano(time), {period:Int64}) AS slot, count() OVER () AS found,
    sum(send_msg) AS all_send_msg, sum(send_xmit) AS all_send_xmit, sum(ib_xmit) AS all_ib_xmit,
    sum(send_cqe) AS all_send_cqe, sum(send_errors) AS all_send_errors, sum(bytes) AS all_bytes,
    sum(reconnects) AS all_reconnects, sum(retransmits) AS all_retransmits, max(queued) AS all_max_queued,
    max(unacked) AS all_max_unacked, intDiv(sum(cqe_wait_ns), nullIf(sum(cqe_timed), 0)) AS all_completion_ns,
    if({distributions:Bool}, sumResampleArray(0, 256, 1)(`send_times.count`, `send_times.bucket`), [])
        AS times,
    sumMap(arrayMap(name -> toString(name), `errors.name`), `errors.count`) AS failures,
    if({distributions:Bool}, sumResample(0, 8, 1)(ifNull(send_msg, 0),
        intDiv(toUnixTimestamp64Nano(time), {step:Int64}) - {first_step:Int64}), []) AS trend
FROM rds_windows WHERE {lanes:Bool} AND ({any_group:Bool} OR id IN {ids:Array(UInt64)})
GROUP BY {group:String}, slot ORDER BY all_send_msg DESC, all_send_errors DESC, key LIMIT {top:UInt64}
