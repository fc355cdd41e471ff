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
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM rds_windows
