/* Counts the RDS send path per connection. */

/* As schemas/histogram.py has it, less FIRST_BUCKET. */
INLINE u64 bucket_of(u64 ns)
{
	u64 power = 0, rest = ns;

#pragma unroll
	for (int shift = 32; shift; shift /= 2)
		if (rest >> shift) {
			rest >>= shift;
			power += shift;
		}
	if (power < FIRST_BUCKET / 4)
		return 0;
	u64 bucket = 4 * power + (ns >> (power - 2) & 3) - FIRST_BUCKET;
	return bucket < BUCKET_COUNT ? bucket : BUCKET_COUNT - 1;
}

/* Absent when only the programs for rds_rdma are being added. */
#ifdef ARGS_rds_sendmsg

int on_sendmsg(u64 *ctx)
{
	u32 tid = bpf_get_current_pid_tgid();
	struct call call = { bpf_ktime_get_ns(), bpf_get_current_task(), ctx[0], ctx[1] };
	struct call_slot *slot = (struct call_slot *)&call;

	if (rds_calls.update(&tid, slot))
		count_dropped();
	return 0;
}

int on_sendmsg_return(u64 *ctx)
{
	u64 ids = bpf_get_current_pid_tgid(), start = 0;
	u32 tid = ids;
	int result = ctx[ARGS_rds_sendmsg];
	struct call *call = (struct call *)rds_calls.lookup(&tid);
	struct key key = {};
	u16 port;

	if (call) {
		start = call->start;
		rds_calls.delete(&tid);
	}
	u8 letter = key_of_send(&key, &port, ctx[0], ctx[1]);
	struct connection *connection = connection_at(&key);
	if (!connection)
		return 0;
	if (!connection->conn)
		connection->sample.transport = letter;
	if (start) {
		u64 ns = bpf_ktime_get_ns() - start, bucket = bucket_of(ns);

		asm volatile("" : "+r"(bucket)); /* or the mask that the verifier needs is optimised away */
		ADD(connection->counts.send_ns, ns);
		ADD(connection->counts.send_times[bucket / 2 % (BUCKET_COUNT / 2)], 1ULL << 32 * (bucket & 1));
	}
	if (result < 0) {
		ADD(connection->counts.send_errors, 1);
		add_to_tally(&key, TALLY_ERROR, -result, 1, 0);
		add_to_tally(&key, TALLY_SENDER, ids >> 32, 0, 0);
	} else {
		ADD(connection->counts.send_msg, 1);
		ADD(connection->counts.bytes, result);
		add_to_tally(&key, TALLY_SENDER, ids >> 32, 1, result);
	}
	return 0;
}

INLINE u8 *was_up(struct connection *connection, u64 path)
{
	return &connection->was_up[READ(u32, path, PATH_INDEX) % PATHS];
}

int on_send_xmit(u64 *ctx)
{
	u64 path = ctx[0];
	struct key key = {};
	struct connection *connection = connection_of(&key, READ(u64, path, PATH_CONN));

	if (!connection)
		return 0;
	ADD(connection->counts.send_xmit, 1);
	u8 *up = was_up(connection, path);
	if (!*up && UP(path))
		*up = 1;
	return 0;
}

/* Runs after a break, and after every failed attempt to connect, which is no new break. */
int on_path_reset(u64 *ctx)
{
	u64 path = ctx[0], unused = 0;
	struct key key = {};
	struct connection *connection = connection_of(&key, READ(u64, path, PATH_CONN));

	if (!connection)
		return 0;
	u8 *up = was_up(connection, path);
	if (*up)
		ADD(connection->counts.reconnects, 1);
	*up = 0;
	connection->timed_since = 0;
	ADD(connection->counts.retransmits, list_depth(path + PATH_UNACKED, &unused));
	add_to_tally(&key, TALLY_WORKER, bpf_get_current_pid_tgid(), 1, 0);
	return 0;
}

int on_send_worker(u64 *ctx)
{
	struct key key = {};

	key_of_conn(&key, READ(u64, ctx[0] - PATH_SEND_WORK, PATH_CONN));
	add_to_tally(&key, TALLY_WORKER, bpf_get_current_pid_tgid(), 1, 0);
	return 0;
}

#endif

#if defined(IB_POSTED) && defined(IB_COMPLETED)
#define TIMES_COMPLETIONS
#endif

int on_ib_xmit(u64 *ctx)
{
	u64 conn = ctx[0];
	struct key key = {};
	struct connection *connection = connection_of(&key, conn);

	if (!connection)
		return 0;
	ADD(connection->counts.ib_xmit, 1);
#ifdef TIMES_COMPLETIONS
	if (!connection->timed_since && connection->conn == conn) {
		u64 ib = READ(u64, READ(u64, conn, CONN_PATHS), PATH_TRANSPORT_DATA);

		connection->timed_position = READ(u32, ib, IB_POSTED);
		asm volatile("" ::: "memory");
		connection->timed_since = bpf_ktime_get_ns();
	}
#endif
	return 0;
}

/* On return, when the ring has been freed up to this completion. */
int on_send_cqe_return(u64 *ctx)
{
#ifdef IB_CONN
	u64 ib = ctx[0], conn = READ(u64, ib, IB_CONN);
	struct key key = {};
	struct connection *connection = connection_of(&key, conn);

	if (!connection)
		return 0;
	ADD(connection->counts.send_cqe, 1);
#ifdef TIMES_COMPLETIONS
	u64 since = connection->timed_since;
	if (since && connection->conn == conn && (s32)(READ(u32, ib, IB_COMPLETED) - connection->timed_position) > 0) {
		connection->timed_since = 0;
		ADD(connection->counts.cqe_timed, 1);
		ADD(connection->counts.cqe_wait_ns, bpf_ktime_get_ns() - since);
	}
#endif
#endif
	return 0;
}
