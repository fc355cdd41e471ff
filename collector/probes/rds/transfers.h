/* The RDMA transfers that have begun and not succeeded, by their message. */

#define COUNTED_AS_FAILED 0

BPF_HASH(rds_transfers, u64, u64, MOST_TRANSFERS); /* when each began */

/* Counts it, unless it is counted or unknown, and forgets it. True if it was known. */
INLINE bool fail_transfer(struct connection *connection, u64 message)
{
	u64 *start = rds_transfers.lookup(&message);

	if (!start)
		return false;
	if (*start != COUNTED_AS_FAILED)
		ADD(connection->counts.rdma_failures, 1);
	rds_transfers.delete(&message);
	return true;
}
