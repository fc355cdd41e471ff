/* Iterators over the RDS probe's maps, which the collector runs to sample queues and take the counts. */

#ifdef ARGS_bpf_map_elem

#define OUTPUT(ctx) (*(void **)((char *)(ctx)[0] + ITERATOR_OUTPUT))
#define KERNEL_STOPPED_OR_TRACED 0xc

/* Too large for the stack. There is one reader. */
BPF_ARRAY(rds_record, struct connection_record_slot, 1);

INLINE bool copy_key(u64 *ctx, void *key, u32 size)
{
	void *current = (void *)ctx[2];

	return current && !bpf_probe_read_kernel(key, size, current);
}

INLINE struct connection *current_connection(u64 *ctx, struct key *key)
{
	return copy_key(ctx, key, sizeof(*key)) ? find_connection(key) : NULL;
}

INLINE void sample(struct key *key, struct state *state)
{
	u64 conn = state->conn, heads = 0, unused = 0, now = bpf_ktime_get_ns();
	u32 queued = 0, unacked = 0, connected = 0;

	if (is_conn_of(key, conn)) {
		u64 path = READ(u64, conn, CONN_PATHS);
		u32 paths = READ(u32, conn, CONN_PATH_COUNT);

		connected = READ(u32, path, PATH_STATE) == STATE_UP;
#pragma nounroll
		for (int i = 0; i < PATHS; i++, path += PATH_BYTES) {
			if (i && i >= paths)
				break;
			queued += list_depth(path + PATH_QUEUED, &heads);
			unacked += list_depth(path + PATH_UNACKED, &unused);
		}
	} else if (conn) {
		state->conn = state->passive = 0;
	}
	if (!heads || heads != state->head_sequence) {
		state->head_sequence = heads;
		state->head_since = now;
	}
	if (now - state->head_since > state->sample.stuck_ns)
		state->sample.stuck_ns = now - state->head_since;
	state->sample.queued = queued;
	state->sample.unacked = unacked;
	state->sample.connected = connected;
}

int sample_connection(u64 *ctx)
{
	struct key key = {};
	struct connection *connection = current_connection(ctx, &key);

	if (connection)
		sample(&key, &connection->state);
	return 0;
}

/* Ages an entry that had nothing to report. True if it is now retired, and so to be deleted. */
INLINE bool retire(u64 *idle_drains, u64 limit)
{
	u64 idle = *(volatile u64 *)idle_drains, next = idle >= limit ? RETIRED : idle + 1;

	return __sync_val_compare_and_swap(idle_drains, idle, next) == idle && next == RETIRED;
}

INLINE void forget(struct key *key, struct state *state)
{
	struct key_slot *slot = (struct key_slot *)key;
	u32 index = state->index;

	state->conn = state->passive = 0;
	if (!rds_indexes.delete(slot))
		rds_free.push(&index, 0);
}

int drain_connection(u64 *ctx)
{
	u32 first = 0;
	struct key key = {};
	struct connection_record *record = (struct connection_record *)rds_record.lookup(&first);
	struct connection *connection = current_connection(ctx, &key);

	if (!record || !connection)
		return 0;
	struct state *state = &connection->state;
	sample(&key, state);
	record->key = key;
	record->sample = state->sample;
	u64 *held = (u64 *)&connection->counts, *taken = (u64 *)&record->counts, any = 0;
#pragma nounroll
	for (int i = 0; i < sizeof(struct counts) / 8; i++)
		any |= taken[i] = ((volatile u64 *)held)[i];
	if (!any && !state->awaited && !record->sample.queued && !record->sample.stuck_ns &&
	    record->sample.unacked < NOTABLE_UNACKED) {
		if (retire(&connection->idle_drains, CONNECTION_IDLE_DRAINS))
			forget(&key, state);
		return 0;
	}
	u64 gap = *(volatile u64 *)&state->longest_gap, now_us = bpf_ktime_get_ns() / 1000;

	record->index = state->index;
	record->longest_unread_ns = state->longest_unread_ns;
	record->longest_gap_ns = (gap >> 32) * 1000;
	record->longest_gap_start = (now_us - (u32)(now_us - gap)) * 1000 - record->longest_gap_ns;
	/* With its buffer full, the kernel shows this entry again. */
	if (bpf_seq_write(OUTPUT(ctx), record, sizeof(*record)))
		return 0;
#pragma nounroll
	for (int i = 0; i < sizeof(struct counts) / 8; i++)
		ADD(held[i], -taken[i]);
	/* A longer one that came meanwhile stays for the next window. */
	__sync_val_compare_and_swap(&state->longest_gap, gap, 0);
	__sync_val_compare_and_swap(&state->longest_unread_ns, record->longest_unread_ns, 0);
	state->sample.stuck_ns = 0;
	state->completions[SENDING] = state->completions[RECEIVING] = 0;
	state->awaited = false;
	connection->idle_drains = 0;
	return 0;
}

/* True if it is now retired. */
INLINE bool report_tally(u64 *ctx, u64 key, struct tally *tally)
{
	struct tally_record record = { key, tally->count, tally->amount, tally->pid };

	__builtin_memcpy(record.comm, tally->comm, sizeof(record.comm));
	/* A process whose sends all failed has touched its entry and counted nothing. */
	if (record.count || record.amount || !tally->lease.idle_drains) {
		if (bpf_seq_write(OUTPUT(ctx), &record, sizeof(record)))
			return false;
		/* What was counted between the last two drains may be all that its connection has. */
		struct connection *connection = connection_number(key >> INDEX_SHIFT);
		if (connection)
			connection->state.awaited = true;
		ADD(tally->count, -record.count);
		ADD(tally->amount, -record.amount);
	}
	return retire(&tally->lease.idle_drains, TALLY_IDLE_DRAINS);
}

int drain_tally(u64 *ctx)
{
	u64 key = 0;
	struct tally *tally = copy_key(ctx, &key, sizeof(key)) ? (struct tally *)rds_tallies.lookup(&key) : NULL;

	if (tally && report_tally(ctx, key, tally))
		rds_tallies.delete(&key);
	return 0;
}

int drain_front_tally(u64 *ctx)
{
	u32 slot = 0;
	struct tally *tally = copy_key(ctx, &slot, sizeof(slot)) ? (struct tally *)rds_front_tallies.lookup(&slot) : NULL;

	if (tally && tally->lease.owner && report_tally(ctx, tally->lease.owner - 1, tally))
		tally->lease.owner = 0;
	return 0;
}

/* The map is 8,192 bytes. A kernel with large pages has it in one, but UEK always cuts it at 4,096. */
#define CONGESTION_PAGE_BITS (CONGESTION_PAGES_SIZE == 8 ? 65536 : 32768)

INLINE bool is_congested(u64 conn, u32 port)
{
	u64 map = READ(u64, conn, CONN_PEER_CONGESTION);
	u64 page = READ(u64, map, CONGESTION_PAGES + port / CONGESTION_PAGE_BITS * 8);

	return READ(u8, page, port % CONGESTION_PAGE_BITS / 8) >> port % 8 & 1;
}

INLINE bool is_alive(u64 task, u32 tid)
{
	return READ(u32, task, TASK_TID) == tid && !READ(u32, task, TASK_EXIT_STATE);
}

/* If it has been inside rds_sendmsg for long. True if it is now retired. */
INLINE bool report_thread(u64 *ctx, u32 tid, struct thread *thread)
{
	struct tally_record record = {};
	struct destination to = {};
	u64 start = thread->start, task = thread->task, message = thread->message, now = bpf_ktime_get_ns();

	/* If the kernel skipped the return's probe, the thread may be gone, or its stack hold something else. */
	if (!start || !is_alive(task, tid)) {
		thread->read_socket = 0;
		return retire(&thread->lease.idle_drains, THREAD_IDLE_DRAINS);
	}
	if (since(start, now) < BLOCKED_AFTER_NS)
		return false;
	u64 sock = READ(u64, thread->socket, SOCKET_SOCK), conn = READ(u64, sock, SOCK_LAST_CONN);

	read_destination(&to, sock, READ(u64, message, MESSAGE_NAME), READ(u32, message, MESSAGE_NAME_LENGTH));
	if (*(volatile u64 *)&thread->start != start)
		return false;
	if (conn) /* it may not have transmitted since the probe was attached */
		connection_of(conn);
	struct connection *connection = connection_to(&to, sock);
	if (!connection)
		return false;
	u64 kind = is_congested(connection->state.conn, to.port) ? TALLY_CONGESTED : TALLY_BLOCKED;

	connection->state.awaited = true;
	record.key = tally_key(connection, kind, to.port, tid);
	record.amount = since(later(start, thread->reported_until), now);
	record.pid = READ(u32, task, TASK_PID);
	read_process_name(record.comm, task);
	if (!bpf_seq_write(OUTPUT(ctx), &record, sizeof(record)))
		thread->reported_until = now;
	return false;
}

int list_blocked(u64 *ctx)
{
	u32 tid = 0;
	struct thread *thread = copy_key(ctx, &tid, sizeof(tid)) ? (struct thread *)rds_threads.lookup(&tid) : NULL;

	if (thread && report_thread(ctx, tid, thread))
		rds_threads.delete(&tid);
	return 0;
}

int list_front_blocked(u64 *ctx)
{
	u32 slot = 0;
	struct thread *thread = copy_key(ctx, &slot, sizeof(slot)) ? (struct thread *)front_thread(slot) : NULL;

	if (thread && thread->lease.owner && report_thread(ctx, thread->lease.owner - 1, thread)) {
		thread->start = thread->copying = 0;
		thread->lease.owner = 0;
	}
	return 0;
}

/* Reports each socket whose oldest message has lain unread for long, under that message's connection. */
int list_unread(u64 *ctx)
{
#ifdef SEES_MESSAGES
	struct tally_record record = {};
	u64 sock = 0, now = bpf_ktime_get_ns();

	if (!copy_key(ctx, &sock, sizeof(sock)))
		return 0;
	u64 queue = sock + SOCK_RECEIVED, first = READ(u64, queue, 0), inc = first - INCOMING_ITEM;
	if (READ(u16, sock, SOCK_FAMILY) != FAMILY_RDS || !READ(u64, sock, SOCK_SOCKET)) {
		rds_readers.delete(&sock);
		return 0;
	}
	struct reader *reader = (struct reader *)rds_readers.lookup(&sock);
	if (!reader || first == queue)
		return 0;
	u64 sequence = READ(u64, inc, INCOMING_SEQUENCE), conn = READ(u64, inc, INCOMING_CONN);
	u16 port = __builtin_bswap16(READ(u16, inc, INCOMING_PORT));
	u64 arrived = stamp_of(inc, sequence);

	if (READ(u64, queue, 0) != first)
		return 0;
	if (!arrived)
		set_stamp(inc, sequence, now);
	struct connection *connection = since(arrived, now) >= LONG_WAIT_NS ? receiving_connection_of(conn) : NULL;
	if (!connection)
		return 0;
	/* The thread that bound it may have ended, and its process too. */
	bool is_thread = is_alive(reader->task, reader->tid);
	u64 task = is_thread ? reader->task : reader->leader;
	u32 tid = is_thread ? reader->tid : is_alive(task, reader->pid) ? reader->pid : 0;
	bool is_stopped = tid && READ(u32, task, TASK_STATE) & KERNEL_STOPPED_OR_TRACED;

	connection->state.awaited = true;
	record.key = tally_key(connection, is_stopped ? TALLY_UNREAD_BY_STOPPED : TALLY_UNREAD, port, tid);
	record.amount = now - arrived;
	if (tid) {
		record.pid = reader->pid;
		read_process_name(record.comm, task);
	}
	bpf_seq_write(OUTPUT(ctx), &record, sizeof(record));
#endif
	return 0;
}

#endif
