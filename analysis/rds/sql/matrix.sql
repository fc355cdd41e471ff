SELECT host, peer, sum(send_msg) AS all_send_msg, sum(bytes) AS all_bytes, sum(send_errors) AS all_send_errors,
    sum(recv_msg) AS all_recv_msg, sum(recv_bytes) AS all_recv_bytes, sum(rdma_reads) AS all_rdma_reads,
    sum(rdma_writes) AS all_rdma_writes, sum(rdma_read_bytes + rdma_write_bytes) AS all_rdma_bytes,
    sum(drops) AS all_drops, max(longest_gap_ns) AS all_longest_gap_ns,
    sumMap(`rdma_times.bucket`, `rdma_times.count`) AS transfers
FROM rds_windows WHERE {lanes:Bool} GROUP BY host, peer
