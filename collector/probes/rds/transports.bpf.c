/* Transmits and completions, in rds_rdma and rds_tcp. */

#define ACK_REQUEST (~0ULL)
#define ENOUGH_TIMED 64 /* in a window; from there on, only some transmits are */

#if defined(IB_POSTED) && defined(IB_COMPLETED)
#define TIMES_COMPLETIONS
#endif

#ifdef SEES_IB_GAPS
/* While the adapter has work, its completions end the gaps. */
INLINE void end_gap_at_transmit(struct connection *connection, u64 ib, u64 message, u64 now)
{
	struct state *state = &connection->state;

	/* A send that asks for no completion is not work. Just after a completion, that makes little difference. */
	if (state->in_flight && (now - state->completed_at < SHORTEST_GAP_NS / 2 || READ(u32, ib, IB_SIGNALLED)))
		return;
	u64 start = next_since(&state->next[0], FIELD(u64, message, QUEUED_SEQUENCE));
	bool is_resent = state->flushed && FIELD(u64, message, QUEUED_FLAGS) >> MESSAGE_RETRANSMITTED & 1;

	if (is_resent || (start && start < state->completed_at))
		start = state->completed_at;
	add_gap(connection, since(start, now), now);
	state->completed_at = now;
	state->flushed = false;
	state->in_flight = true;
}

INLINE u64 end_gap_at_completion(struct connection *connection, u64 ib, u64 completion, u64 now)
{
	struct state *state = &connection->state;
	u64 ns = state->in_flight ? since(state->completed_at, now) : 0;

	if (FIELD(u64, completion, COMPLETION_REQUEST) == ACK_REQUEST)
		return 0;
	/* A failure moves nothing: the gap goes on until the messages are sent again. */
	if (FIELD(u32, completion, COMPLETION_STATUS)) {
		state->flushed |= state->in_flight;
		return 0;
	}
	add_gap(connection, ns, now);
	state->completed_at = now;
	if (!FIELD(u32, ib, IB_SIGNALLED)) {
		state->in_flight = false;
		note_next_message(connection, FIELD(u64, FIELD(u64, ib, IB_CONN), CONN_PATHS), 0);
	}
	return ns;
}
#else
#define end_gap_at_transmit(connection, ib, message, now)
#define end_gap_at_completion(connection, ib, completion, now) 0
#endif

#ifdef ARGS_rds_ib_xmit
int on_ib_xmit(u64 *ctx)
{
	u64 conn = address_of(ctx[0]);
	struct connection *connection = connection_of(conn);

	if (!connection)
		return 0;
	ADD(connection->counts.ib_xmit, 1);
	if (connection->state.conn != conn)
		return 0;
	u64 ib = FIELD(u64, FIELD(u64, ctx[0], CONN_PATHS), PATH_TRANSPORT_DATA), now = bpf_ktime_get_ns();

	end_gap_at_transmit(connection, ib, ctx[1], now);
#ifdef TIMES_COMPLETIONS
	bool has_enough = connection->counts.cqe_timed >= ENOUGH_TIMED && connection->counts.ib_xmit % 8;

	if (!connection->state.timed_since && !has_enough) {
		connection->state.timed_position = READ(u32, ib, IB_POSTED);
		asm volatile("" ::: "memory");
		connection->state.timed_since = now;
	}
#endif
	return 0;
}
#endif

/* On return, when the ring has been freed up to this completion. */
int on_send_cqe_return(u64 *ctx)
{
#if defined(ARGS_rds_ib_send_cqe_handler) && defined(IB_CONN)
	u64 ib = ctx[0], conn = address_of(FIELD(u64, ib, IB_CONN));
	struct connection *connection = connection_of(conn);

	if (!connection)
		return 0;
	ADD(connection->counts.send_cqe, 1);
	if (connection->state.conn != conn)
		return 0;
	u64 now = bpf_ktime_get_ns();
#ifdef TIMES_COMPLETIONS
	u64 start = connection->state.timed_since;

	if (start && (s32)(FIELD(u32, ib, IB_COMPLETED) - connection->state.timed_position) > 0) {
		connection->state.timed_since = 0;
		ADD(connection->counts.cqe_timed, 1);
		ADD(connection->counts.cqe_wait_ns, since(start, now));
	}
#endif
	note_handler(connection, SENDING, end_gap_at_completion(connection, ib, ctx[1], now) >= LONG_GAP_NS);
#endif
	return 0;
}

/* TCP has no completions. A message moves when its socket takes some of it. */
int on_tcp_xmit_return(u64 *ctx)
{
#if defined(ARGS_rds_tcp_xmit) && defined(QUEUED_PATH)
	struct connection *connection = connection_of(address_of(ctx[0]));
	u64 sequence = FIELD(u64, ctx[1], QUEUED_SEQUENCE), now = bpf_ktime_get_ns();
	u32 index = FIELD(u32, FIELD(u64, ctx[1], QUEUED_PATH), PATH_INDEX) % PATHS;

	if (!connection || !sequence)
		return 0;
	struct waiting *next = &connection->state.next[index];
	u64 start = next_since(next, sequence);

	if ((int)ctx[ARGS_rds_tcp_xmit] <= 0) {
		if (!start)
			set_next(next, sequence, now);
		return 0;
	}
	add_gap(connection, since(start, now), now);
	/* If some of it is left, the next attempt notes it again. */
	next->sequence = 0;
#endif
	return 0;
}

int on_irq_entry(u64 *ctx)
{
	struct interrupt *last = last_interrupt(bpf_get_smp_processor_id());

	if (last) {
		last->jiffies = bpf_jiffies64();
		last->task = bpf_get_current_task();
		last->irq = (u32)ctx[0];
	}
	return 0;
}
