/* The send path down to the transport. A program is compiled only if the kernel has its function. */

#define ENOBUFS 105
#define PATH_IN_XMIT 2

#ifdef ARGS_rds_sendmsg
int on_sendmsg(u64 *ctx)
{
	struct thread *thread = thread_at(bpf_get_current_pid_tgid());

	if (!thread)
		return 0;
	thread->task = bpf_get_current_task();
	thread->socket = ctx[0];
	thread->message = ctx[1];
	thread->start = bpf_ktime_get_ns();
	return 0;
}

/* A send that waited for a congested port was let go by an update of the peer's map. */
INLINE bool was_congested(struct connection *connection, u64 start)
{
	return stamp_of(READ(u64, connection->state.conn, CONN_PEER_CONGESTION), 0) >= start;
}

int on_sendmsg_return(u64 *ctx)
{
	u64 ids = bpf_get_current_pid_tgid(), start = 0, reported_until = 0;
	int result = ctx[ARGS_rds_sendmsg];
	struct thread *thread = find_thread(ids);
	u64 sock = FIELD(u64, ctx[0], SOCKET_SOCK);
	struct destination to = {};

	if (thread) {
		start = thread->start;
		reported_until = thread->reported_until;
		thread->start = 0;
	}
	read_destination(&to, sock, FIELD(u64, ctx[1], MESSAGE_NAME), FIELD(u32, ctx[1], MESSAGE_NAME_LENGTH));
	struct connection *connection = connection_to(&to, sock);
	if (!connection)
		return 0;
	if (start) {
		u64 now = bpf_ktime_get_ns();

		ADD(connection->counts.send_ns, now - start);
		ADD_TO_HISTOGRAM(connection->counts.send_times, SEND_TIMES, now - start);
		if (now - start >= LONG_WAIT_NS || result == -ENOBUFS) {
			bool congested = result == -ENOBUFS || was_congested(connection, start);
			u64 key = tally_key(connection, congested ? TALLY_WAS_CONGESTED : TALLY_WAS_BLOCKED, to.port, ids);

			add_to_tally(key, 1, since(later(start, reported_until), now));
		}
	}
	if (result < 0) {
		ADD(connection->counts.send_errors, 1);
		add_to_tally(tally_key(connection, TALLY_ERROR, 0, -result), 1, 0);
	} else {
		ADD(connection->counts.send_msg, 1);
		ADD(connection->counts.bytes, result);
	}
	add_to_tally(tally_key(connection, TALLY_SENDER, 0, ids >> 32), result >= 0, result < 0 ? 0 : result);
	return 0;
}
#endif

#ifdef ARGS_rds_cong_map_updated
int on_congestion_update(u64 *ctx)
{
	if (ctx[1]) /* the ports that are no longer congested */
		set_stamp(address_of(ctx[0]), 0, bpf_ktime_get_ns());
	return 0;
}
#endif

#ifdef ARGS_rds_send_xmit
int on_send_xmit(u64 *ctx)
{
	u64 path = ctx[0], conn = address_of(FIELD(u64, path, PATH_CONN));
	struct connection *connection = connection_of(conn);
	u32 index = FIELD(u32, path, PATH_INDEX) % PATHS;

	if (!connection)
		return 0;
	ADD(connection->counts.send_xmit, 1);
	bool is_up = FIELD(u32, path, PATH_STATE) == STATE_UP;

	if (is_up && !connection->state.was_up[index])
		connection->state.was_up[index] = 1;
	/* Otherwise this call goes straight on to the transport. */
	if (connection->state.conn == conn && (!is_up || FIELD(u64, path, PATH_FLAGS) >> PATH_IN_XMIT & 1))
		note_next_message(connection, path, index);
	return 0;
}
#endif

#ifdef ARGS_rds_send_path_reset
/* Runs after a break, and after every failed attempt to connect, which is no new break. */
int on_path_reset(u64 *ctx)
{
	u64 path = address_of(ctx[0]), unused = 0;
	struct connection *connection = connection_of(READ(u64, path, PATH_CONN));

	if (!connection)
		return 0;
	u32 index = READ(u32, path, PATH_INDEX) % PATHS;
	if (connection->state.was_up[index]) {
		ADD(connection->counts.reconnects, 1);
		connection->state.next[index].sequence = 0; /* it may have left, and now be queued anew */
	}
	connection->state.was_up[index] = 0;
	connection->state.timed_since = 0;
	ADD(connection->counts.retransmits, list_depth(path + PATH_UNACKED, &unused));
	add_to_tally(tally_key(connection, TALLY_WORKER, 0, bpf_get_current_pid_tgid()), 1, 0);
	return 0;
}
#endif

#ifdef ARGS_rds_send_worker
int on_send_worker(u64 *ctx)
{
	struct connection *connection = connection_of(READ(u64, address_of(ctx[0]) - PATH_SEND_WORK, PATH_CONN));

	if (connection)
		add_to_tally(tally_key(connection, TALLY_WORKER, 0, bpf_get_current_pid_tgid()), 1, 0);
	return 0;
}
#endif

#ifdef ARGS_rds_conn_destroy
/* Another connection may get its address. */
int on_conn_destroy(u64 *ctx)
{
	struct connection *connection = recent_connection(address_of(ctx[0]));

	if (connection)
		connection->state.conn = connection->state.passive = 0;
	return 0;
}
#endif

#if defined(ARGS_rds_message_wait) && defined(SEES_CANCELS)
/* Runs once for each message that a socket takes back, or still has when it closes. */
INLINE void count_cancelled(u64 message)
{
	struct connection *connection = connection_of(READ(u64, message, QUEUED_CONN));
	bool is_closing = !READ(u64, READ(u64, message, QUEUED_SOCK), SOCK_SOCKET);
	bool is_resent = READ(u64, message, QUEUED_FLAGS) >> MESSAGE_RETRANSMITTED & 1;

	if (!connection)
		return;
	fail_transfer(connection, message);
	/* At any close, the last few have been delivered and are not yet acknowledged. */
	if (!is_closing)
		ADD(connection->counts.drops[DROP_CANCELLED], 1);
	else if (is_resent || !READ(u64, message, QUEUED_FINAL_OP))
		ADD(connection->counts.drops[DROP_UNSENT_AT_CLOSE], 1);
}
#else
#define count_cancelled(message)
#endif

int on_message_wait(u64 *ctx)
{
	count_cancelled(address_of(ctx[0]));
	return 0;
}
