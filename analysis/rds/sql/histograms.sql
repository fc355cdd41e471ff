SELECT sumResampleArray(0, 256, 1)(`send_times.count`, `send_times.bucket`) AS of_sends,
    sumResampleArray(0, 256, 1)(`rdma_times.count`, `rdma_times.bucket`) AS of_transfers,
    sumResampleArray(0, 256, 1)(`gaps.count`, `gaps.bucket`) AS of_gaps
FROM rds_windows WHERE {lanes:Bool}
