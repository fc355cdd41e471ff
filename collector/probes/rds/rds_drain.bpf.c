/* Iterators over the RDS probe's maps, which the collector runs to sample queues and take the counts. */

#ifdef ARGS_bpf_map_elem

#define OUTPUT(ctx) (*(void **)((char *)(ctx)[0] + ITERATOR_OUTPUT))

INLINE bool copy_key(u64 *ctx, void *key, u32 size)
{
	void *current = (void *)ctx[2];

	return current && !bpf_probe_read_kernel(key, size, current);
}

INLINE void sample(struct key *key, struct connection *connection)
{
	u64 conn = connection->conn, heads = 0, unused = 0, now = bpf_ktime_get_ns();
	u32 queued = 0, unacked = 0, connected = 0;

	if (is_conn_of(key, conn)) {
		u64 path = READ(u64, conn, CONN_PATHS);
		u32 paths = READ(u32, conn, CONN_PATH_COUNT);

		connected = UP(path);
#pragma nounroll
		for (int i = 0; i < PATHS; i++, path += PATH_BYTES) {
			if (i && i >= paths)
				break;
			queued += list_depth(path + PATH_QUEUED, &heads);
			unacked += list_depth(path + PATH_UNACKED, &unused);
		}
	}
	if (!heads || heads != connection->head_sequence) {
		connection->head_sequence = heads;
		connection->head_since = now;
	}
	if (now - connection->head_since > connection->sample.stuck_ns)
		connection->sample.stuck_ns = now - connection->head_since;
	connection->sample.queued = queued;
	connection->sample.unacked = unacked;
	connection->sample.connected = connected;
}

int sample_connection(u64 *ctx)
{
	struct key key = {};
	struct key_slot *slot = (struct key_slot *)&key;

	if (!copy_key(ctx, &key, sizeof(key)))
		return 0;
	struct connection *connection = (struct connection *)rds_connections.lookup(slot);
	if (connection)
		sample(&key, connection);
	return 0;
}

/* Ages an entry that had nothing to report. True if it is now retired, and so to be deleted. */
INLINE bool retire(u64 *idle_drains, u64 limit)
{
	u64 idle = *(volatile u64 *)idle_drains, next = idle >= limit ? RETIRED : idle + 1;

	return __sync_val_compare_and_swap(idle_drains, idle, next) == idle && next == RETIRED;
}

int drain_connection(u64 *ctx)
{
	struct key key = {};
	struct key_slot *slot = (struct key_slot *)&key;
	struct connection_record *record = scratch(SCRATCH_RECORD);

	if (!record || !copy_key(ctx, &key, sizeof(key)))
		return 0;
	struct connection *connection = (struct connection *)rds_connections.lookup(slot);
	if (!connection)
		return 0;
	sample(&key, connection);
	record->key = key;
	record->sample = connection->sample;
	u64 *held = (u64 *)&connection->counts, *taken = (u64 *)&record->counts, any = 0;
#pragma nounroll
	for (int i = 0; i < sizeof(struct counts) / 8; i++)
		any |= taken[i] = ((volatile u64 *)held)[i];
	if (!any && !connection->blocked_on && !record->sample.queued && !record->sample.stuck_ns &&
	    record->sample.unacked < NOTABLE_UNACKED) {
		if (retire(&connection->idle_drains, CONNECTION_IDLE_DRAINS))
			rds_connections.delete(slot);
		return 0;
	}
	/* With its buffer full, the kernel shows this entry again. */
	if (bpf_seq_write(OUTPUT(ctx), record, sizeof(*record)))
		return 0;
#pragma nounroll
	for (int i = 0; i < sizeof(struct counts) / 8; i++)
		ADD(held[i], -taken[i]);
	connection->sample.stuck_ns = 0;
	connection->blocked_on = false;
	connection->idle_drains = 0;
	return 0;
}

int drain_tally(u64 *ctx)
{
	struct tally_record record = {};
	struct key_slot *slot = (struct key_slot *)&record.key;

	if (!copy_key(ctx, &record.key, sizeof(record.key)))
		return 0;
	struct tally *tally = (struct tally *)rds_tallies.lookup(slot);
	if (!tally)
		return 0;
	record.count = tally->count;
	record.bytes = tally->bytes;
	__builtin_memcpy(record.comm, tally->comm, sizeof(record.comm));
	/* A process whose sends all failed has touched its entry and counted nothing. */
	if (record.count || record.bytes || !tally->idle_drains) {
		if (bpf_seq_write(OUTPUT(ctx), &record, sizeof(record)))
			return 0;
		ADD(tally->count, -record.count);
		ADD(tally->bytes, -record.bytes);
	}
	if (retire(&tally->idle_drains, TALLY_IDLE_DRAINS))
		rds_tallies.delete(slot);
	return 0;
}

INLINE bool is_congested(u64 conn, u16 network_port)
{
	u32 port = __builtin_bswap16(network_port), page_bits = PAGE_SIZE * 8;
	u64 page = READ(u64, READ(u64, conn, CONN_PEER_CONGESTION), CONGESTION_PAGES + port / page_bits * 8);

	return READ(u8, page, port % page_bits / 8) >> port % 8 & 1;
}

/* Reports each thread that has been inside rds_sendmsg for long. Runs before the drains. */
int list_blocked(u64 *ctx)
{
	struct tally_record record = {};
	struct key_slot *slot = (struct key_slot *)&record.key;
	u32 tid = 0;
	u16 port = 0;

	if (!copy_key(ctx, &tid, sizeof(tid)))
		return 0;
	struct call *found = (struct call *)rds_calls.lookup(&tid);
	if (!found)
		return 0;
	struct call call = *found;
	if ((s64)(bpf_ktime_get_ns() - call.start) < BLOCKED_AFTER_NS)
		return 0;
	/* If the kernel skipped the return's probe, the thread may be gone, or its stack hold something else. */
	if (READ(u32, call.task, TASK_TID) != tid || READ(u32, call.task, TASK_EXIT_STATE)) {
		rds_calls.delete(&tid);
		return 0;
	}
	key_of_send(&record.key, &port, call.socket, call.message);
	u64 conn = READ(u64, READ(u64, call.socket, SOCKET_SOCK), SOCK_LAST_CONN);
	struct connection *connection = is_conn_of(&record.key, conn) ? connection_of(&record.key, conn) :
		(struct connection *)rds_connections.lookup(slot);
	if (!connection)
		return 0;
	connection->blocked_on = true;
	record.key.tally = is_congested(connection->conn, port) ? TALLY_CONGESTED : TALLY_BLOCKED;
	record.key.item = READ(u32, call.task, TASK_PID);
	read_process_name(record.comm, call.task);
	bpf_seq_write(OUTPUT(ctx), &record, sizeof(record));
	return 0;
}

#endif
