/* RDMA reads and writes, on the host that asks for them. The other's CPU takes no part. */

int on_rdma_args(u64 *ctx)
{
#ifdef SEES_RDMA
	u64 message = address_of(ctx[1]), now = bpf_ktime_get_ns();

	if (rds_transfers.update(&message, &now))
		count_dropped();
#endif
	return 0;
}

int on_rdma_complete(u64 *ctx)
{
#ifdef SEES_RDMA
	u64 message = address_of(ctx[0]), *start = rds_transfers.lookup(&message);
	struct connection *connection = connection_of(READ(u64, message, QUEUED_CONN));
	u32 bytes = READ(u32, message, RDMA_BYTES);

	if (!connection)
		return 0;
	if ((int)ctx[1]) {
		ADD(connection->counts.rdma_failures, 1);
		if (start)
			*start = COUNTED_AS_FAILED;
		return 0;
	}
	if (READ(u8, message, RDMA_IS_WRITE / 8) >> RDMA_IS_WRITE % 8 & 1) {
		ADD(connection->counts.rdma_writes, 1);
		ADD(connection->counts.rdma_write_bytes, bytes);
	} else {
		ADD(connection->counts.rdma_reads, 1);
		ADD(connection->counts.rdma_read_bytes, bytes);
	}
	if (start) {
		ADD_TO_HISTOGRAM(connection->counts.rdma_times, RDMA_TIMES, since(*start, bpf_ktime_get_ns()));
		rds_transfers.delete(&message);
	}
#endif
	return 0;
}

/* One that was under way at a break never completes, and its message is not sent again. */
int on_rdma_free(u64 *ctx)
{
#ifdef SEES_RDMA
	u64 message = address_of(ctx[0]) - RDMA_OPERATION;

	if (!rds_transfers.lookup(&message))
		return 0;
	u64 conn = READ(u64, message, QUEUED_CONN); /* none, if its send failed */
	struct connection *connection = conn ? connection_of(conn) : NULL;

	if (!connection) {
		rds_transfers.delete(&message);
	} else if (fail_transfer(connection, message)) {
		ADD(connection->counts.drops[DROP_FAILED_RDMA], 1);
	}
#endif
	return 0;
}
