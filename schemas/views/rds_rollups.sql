-- One RDS connection in one period. What was not measured is null.
SELECT
    host,  -- the host's name
    time,  -- when the period starts, in UTC
    minutes,  -- the period's length: 5 or 60. Choose one, since both hold the same time
    run,  -- the collector run
    local,  -- this host's address
    peer,  -- the other end's address
    tos,  -- the type of service, or lane
    transport,  -- ib, tcp or loop; empty if not recorded
    send_msg,  -- successful calls of rds_sendmsg: messages queued
    send_xmit,  -- calls of rds_send_xmit
    ib_xmit,  -- calls of rds_ib_xmit
    send_cqe,  -- calls of rds_ib_send_cqe_handler
    bytes,  -- the payload of the successful sends, RDMA transfers left out
    send_errors,  -- failed calls of rds_sendmsg
    send_ns,  -- time inside the calls of rds_sendmsg
    reconnects,  -- times that it broke after having been up
    retransmits,  -- unacknowledged messages that a break put back in the queue
    queued AS max_queued,  -- the most messages not yet transmitted, at a window's end
    stuck_ns,  -- the longest that one message was seen to head the queue
    blocked_ns,  -- threads' time in sends of 50 ms or more
    arrived_msg,  -- messages that arrived from the peer
    recv_msg,  -- messages from the peer that the application read
    recv_bytes,  -- the bytes that those calls returned
    longest_unread_ns,  -- the longest that one lay unread
    rdma_reads,  -- RDMA reads of the peer's memory that succeeded
    rdma_writes,  -- RDMA writes to it that succeeded
    rdma_read_bytes + rdma_write_bytes AS rdma_bytes,  -- the bytes of both
    rdma_failures,  -- RDMA transfers that were queued, and failed or were cancelled
    drops,  -- messages that were dropped or cancelled, in either direction
    gap_ns,  -- the summed gaps in transmission
    longest_gap_ns  -- the longest gap, or 0
FROM rds_windows_rollup
