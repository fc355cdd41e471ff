-- The busiest groups' counters in each period. They are named apart from the columns, which ClickHouse
-- would otherwise replace by them everywhere.
SELECT tuple({group:String}) AS key, cityHash64({group:String}) AS id,
    intDiv(toUnixTimestamp64Nano(time), {period:Int64}) AS slot, count() OVER () AS found,
    sum(send_msg) AS all_send_msg, sum(send_xmit) AS all_send_xmit, sum(ib_xmit) AS all_ib_xmit,
    sum(send_cqe) AS all_send_cqe, sum(send_errors) AS all_send_errors, sum(bytes) AS all_bytes,
    sum(reconnects) AS all_reconnects, sum(retransmits) AS all_retransmits, max(queued) AS all_max_queued,
    max(unacked) AS all_max_unacked, intDiv(sum(cqe_wait_ns), nullIf(sum(cqe_timed), 0)) AS all_completion_ns,
    sum(blocked_ns) AS all_blocked_ns, sum(arrived_msg) AS all_arrived_msg, sum(arrived_bytes) AS all_arrived_bytes,
    sum(recv_msg) AS all_recv_msg, sum(recv_bytes) AS all_recv_bytes,
    intDiv(sum(unread_ns), nullIf(sum(unread_timed), 0)) AS all_unread_ns,
    max(longest_unread_ns) AS all_longest_unread_ns, sum(rdma_reads) AS all_rdma_reads,
    sum(rdma_writes) AS all_rdma_writes, sum(rdma_read_bytes) AS all_rdma_read_bytes,
    sum(rdma_write_bytes) AS all_rdma_write_bytes, all_rdma_read_bytes + all_rdma_write_bytes AS all_rdma_bytes,
    sum(rdma_failures) AS all_rdma_failures, sum(drops) AS all_drops, sum(gap_ns) AS all_gap_ns,
    max(longest_gap_ns) AS all_longest_gap_ns, sum(arraySum(`gaps.count`)) AS gap_count,
    argMax(toUnixTimestamp64Nano(time) + longest_gap_offset_ns, ifNull(longest_gap_ns, 0)) AS gap_start,
    sumMap(`rdma_times.bucket`, `rdma_times.count`) AS transfers,
    sumMap(arrayMap(reason -> toString(reason), `drop_reasons.reason`), `drop_reasons.count`) AS reasons,
    if({distributions:Bool}, sumResampleArray(0, 256, 1)(`send_times.count`, `send_times.bucket`), [])
        AS times,
    sumMap(arrayMap(name -> toString(name), `errors.name`), `errors.count`) AS failures,
    if({distributions:Bool}, sumResample(0, 8, 1)(ifNull(send_msg, 0),
        intDiv(toUnixTimestamp64Nano(time), {step:Int64}) - {first_step:Int64}), []) AS trend
FROM rds_windows WHERE {lanes:Bool} AND ({any_group:Bool} OR id IN {ids:Array(UInt64)})
GROUP BY {group:String}, slot ORDER BY all_send_msg DESC, all_send_errors DESC, all_recv_msg DESC, key LIMIT {top:UInt64}
