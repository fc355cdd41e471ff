/* Messages that arrive, and that the application reads. */

#define MSG_PEEK 2
#define FLAG_RETRANSMITTED 4
#define HANDSHAKE_PORT 1
#define TRACE_HEADER 0
#define TRACE_QUEUED 2
#define FAMILY_RDS 21
#define IS_SOCKET(mode) (((mode) & 0170000) == 0140000)

#if defined(ARGS_rds_recv_incoming) && defined(SEES_MESSAGES)
/* A socket holds a reference until it is read. If that has happened already, the kernel's own stamps say. */
INLINE bool was_queued(u64 inc)
{
	if (FIELD(u32, inc, INCOMING_REFERENCES) > 1)
		return true;
	u64 queued = FIELD(u64, inc, INCOMING_TRACE + 8 * TRACE_QUEUED);

	return queued && queued >= FIELD(u64, inc, INCOMING_TRACE + 8 * TRACE_HEADER);
}

INLINE void count_arrival(u64 conn, u64 inc)
{
	u16 port = __builtin_bswap16(FIELD(u16, inc, INCOMING_PORT));
	/* Pings and handshakes are for no socket. */
	struct connection *connection = port > HANDSHAKE_PORT ? receiving_connection_of(conn) : NULL;

	if (!connection)
		return;
	if (was_queued(inc)) {
		set_stamp(address_of(inc), FIELD(u64, inc, INCOMING_SEQUENCE), bpf_ktime_get_ns());
	} else if (FIELD(u8, inc, INCOMING_FLAGS) & FLAG_RETRANSMITTED) {
		ADD(connection->counts.drops[DROP_DUPLICATE], 1);
		return;
	} else {
		ADD(connection->counts.drops[DROP_NO_SOCKET], 1);
	}
	ADD(connection->counts.arrived_msg, 1);
	ADD(connection->counts.arrived_bytes, __builtin_bswap32(FIELD(u32, inc, INCOMING_LENGTH)));
	note_handler(connection, RECEIVING, false);
}
#else
#define count_arrival(conn, inc)
#endif

int on_arrival_return(u64 *ctx)
{
	count_arrival(address_of(ctx[0]), ctx[3]);
	return 0;
}

#ifdef SEES_MESSAGES
/* Only the transport's copy shows which message a call takes. Another thread may yet take it first. */
INLINE void note_copy(u64 inc)
{
	struct connection *connection = receiving_connection_of(address_of(FIELD(u64, inc, INCOMING_CONN)));
	struct thread *thread = connection ? thread_at(bpf_get_current_pid_tgid()) : NULL;

	if (!thread)
		return;
	thread->copying = connection->state.index + 1;
	thread->arrived = stamp_of(address_of(inc), FIELD(u64, inc, INCOMING_SEQUENCE));
	thread->length = FIELD(u32, inc, INCOMING_LENGTH);
	thread->port = FIELD(u16, inc, INCOMING_PORT);
}
#else
#define note_copy(inc)
#endif

/* UEK's have the socket before the message. */
#ifdef ARGS_rds_ib_inc_copy_to_user
int on_ib_copy(u64 *ctx) { note_copy(ctx[ARGS_rds_ib_inc_copy_to_user - 2]); return 0; }
#endif
#ifdef ARGS_rds_tcp_inc_copy_to_user
int on_tcp_copy(u64 *ctx) { note_copy(ctx[ARGS_rds_tcp_inc_copy_to_user - 2]); return 0; }
#endif
#ifdef ARGS_rds_message_inc_copy_to_user
int on_loop_copy(u64 *ctx) { note_copy(ctx[ARGS_rds_message_inc_copy_to_user - 2]); return 0; }
#endif

#ifdef ARGS_rds_recvmsg
int on_recvmsg_return(u64 *ctx)
{
	u64 ids = bpf_get_current_pid_tgid(), sock = address_of(FIELD(u64, ctx[0], SOCKET_SOCK));
	struct thread *thread = thread_at(ids);
	int result = ctx[ARGS_rds_recvmsg];

	if (!thread)
		return 0;
	if (thread->read_socket != sock) {
		struct reader *reader = (struct reader *)rds_readers.lookup(&sock);

		if (!reader || reader->tid != (u32)ids)
			set_reader(sock, bpf_get_current_task());
		thread->read_socket = sock;
	}
	struct connection *connection = thread->copying ? connection_number(thread->copying - 1) : NULL;

	thread->copying = 0;
	/* After losing a message to another thread, a call may return a notification, of no bytes. */
	if (!connection || result < 0 || ctx[3] & MSG_PEEK || (!result && thread->length && ctx[2]))
		return 0;
	ADD(connection->counts.recv_msg, 1);
	ADD(connection->counts.recv_bytes, result);
	add_to_tally(tally_key(connection, TALLY_RECEIVER, 0, ids >> 32), 1, result);
	if (!thread->arrived)
		return 0;
	u64 ns = since(thread->arrived, bpf_ktime_get_ns());

	ADD(connection->counts.unread_timed, 1);
	ADD(connection->counts.unread_ns, ns);
	if (ns > connection->state.longest_unread_ns)
		connection->state.longest_unread_ns = ns;
	if (ns >= LONG_WAIT_NS)
		add_to_tally(tally_key(connection, TALLY_READ_LATE, __builtin_bswap16(thread->port), ids), 1, ns);
	return 0;
}
#endif

#ifdef ARGS_rds_bind
int on_bind_return(u64 *ctx)
{
	if (!(int)ctx[ARGS_rds_bind])
		set_reader(address_of(FIELD(u64, ctx[0], SOCKET_SOCK)), bpf_get_current_task());
	return 0;
}
#endif

/* Run once, for the sockets that were bound before the probe was attached. */
int find_readers(u64 *ctx)
{
#ifdef ARGS_task_file
	u64 task = address_of(ctx[1]), file = address_of(ctx[3]);

	if (!task || !file || !IS_SOCKET(READ(u16, READ(u64, file, FILE_INODE), INODE_MODE)))
		return 0;
	u64 sock = READ(u64, READ(u64, file, FILE_DATA), SOCKET_SOCK);

	if (READ(u16, sock, SOCK_FAMILY) == FAMILY_RDS && !rds_readers.lookup(&sock))
		set_reader(sock, task);
#endif
	return 0;
}

int on_clear_recv_queue(u64 *ctx)
{
#if defined(ARGS_rds_clear_recv_queue) && defined(SEES_MESSAGES)
	u64 sock = address_of(ctx[0]), queue = sock + SOCK_RECEIVED, item = READ(u64, queue, 0);
	struct key key = {};

	rds_readers.delete(&sock);
#pragma nounroll
	for (int i = 0; i < MOST_UNREAD_AT_CLOSE && item != queue; i++, item = READ(u64, item, 0)) {
		key_of_conn(&key, READ(u64, item - INCOMING_ITEM, INCOMING_CONN), true);
		struct connection *connection = find_connection(&key);

		if (!connection)
			break;
		ADD(connection->counts.drops[DROP_UNREAD_AT_CLOSE], 1);
	}
	if (item != queue)
		count_dropped();
#endif
	return 0;
}
