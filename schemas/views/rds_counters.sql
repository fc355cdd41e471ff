-- One RDS connection in one window. One that did nothing and had nothing waiting has no row.
-- The four counters are no funnel: only send_msg counts messages. What was not measured is null.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; several windows' if the collector was late
    run,  -- the collector run
    local,  -- this host's address: dotted IPv4, or IPv6 in its shortest form
    peer,  -- the other end's address, in the same form
    tos,  -- the type of service, or lane
    transport,  -- ib, tcp or loop; empty if not recorded
    send_msg,  -- successful calls of rds_sendmsg: messages queued
    send_xmit,  -- calls of rds_send_xmit: attempts to work off the queue
    ib_xmit,  -- calls of rds_ib_xmit: attempts to post to the adapter
    send_cqe,  -- calls of rds_ib_send_cqe_handler: completions, of ACKs too
    bytes,  -- the payload of the successful sends, RDMA transfers left out
    send_errors,  -- failed calls of rds_sendmsg
    CAST(mapFromArrays(`errors.name`, `errors.count`) AS Map(String, UInt64))
    AS errors,  -- the failed sends by errno
    send_ns,  -- time inside the calls of rds_sendmsg that ended in the window
    cqe_timed,  -- transmits timed until their completion, one at a time
    cqe_wait_ns,  -- the summed time that those took
    queued,  -- messages not yet transmitted, at the window's end
    unacked,  -- messages transmitted but not acknowledged, at the window's end; a few are normal
    stuck_ns,  -- the longest that one message was seen to head the queue, earlier windows included
    connected,  -- 1 if the connection was up at the window's end, else 0
    reconnects,  -- times that it broke after having been up
    retransmits,  -- unacknowledged messages that a break put back in the queue
    blocked_senders,  -- threads over 100 ms into rds_sendmsg at the window's end
    congested_senders,  -- those of them whose destination port was congested
    minutes AS rollup_minutes,  -- 0; or 5 where windows have expired, and this row is their rollup
    blocked_ns,  -- threads' time in sends of 50 ms or more
    congested_ns,  -- the part of that in which they waited for a congested port
    arrived_msg,  -- messages that arrived from the peer, duplicates left out
    arrived_bytes,  -- their payload
    recv_msg,  -- messages from the peer that the application read
    recv_bytes,  -- the bytes that those calls returned
    unread_timed,  -- those of the read messages whose time of arrival is known
    unread_ns,  -- the summed time that those lay unread
    longest_unread_ns,  -- the longest that one lay unread, or had by the window's end
    rdma_reads,  -- RDMA reads of the peer's memory that succeeded
    rdma_writes,  -- RDMA writes to it that succeeded
    rdma_read_bytes,  -- the bytes of those reads
    rdma_write_bytes,  -- the bytes of those writes
    rdma_read_bytes + rdma_write_bytes AS rdma_bytes,  -- their sum
    rdma_failures,  -- RDMA transfers that were queued, and failed or were cancelled
    arrayMap(b -> toUInt64(ceil((4 + b % 4) * exp2(intDiv(b, 4)) / 4)), `rdma_times.bucket`)
    AS rdma_bucket_from_ns,  -- where each bucket begins, of a histogram of the transfers' time to completion
    `rdma_times.count` AS rdma_bucket_count,  -- how many fell into each of those buckets
    drops,  -- messages that were dropped or cancelled, in either direction
    CAST(mapFromArrays(arrayMap(reason -> toString(reason), `drop_reasons.reason`), `drop_reasons.count`)
        AS Map(String, UInt64))
    AS drop_reasons,  -- those by reason
    gap_ns,  -- the summed gaps: 500 µs or more in which messages waited and none moved
    arrayMap(b -> toUInt64(ceil((4 + b % 4) * exp2(intDiv(b, 4)) / 4)), `gaps.bucket`)
    AS gap_bucket_from_ns,  -- the same for the gaps that ended in the window
    `gaps.count` AS gap_bucket_count,  -- how many fell into each of those buckets
    longest_gap_ns,  -- the longest of them, or 0
    if(longest_gap_ns > 0, addNanoseconds(time, longest_gap_offset_ns), NULL) AS longest_gap_at  -- when it began
FROM rds_windows
