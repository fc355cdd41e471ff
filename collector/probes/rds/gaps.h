/* A gap is time in which messages wait and none moves. It runs from when one was seen to be next, or from the
 * last completion, to a transmit or a completion. Every start is tied to a message or to work on the adapter,
 * so that a race can shorten a gap, but never make one of idle time. */

#define MESSAGE_RETRANSMITTED 5

INLINE void add_gap(struct connection *connection, u64 ns, u64 now)
{
	if (ns < SHORTEST_GAP_NS)
		return;
	u64 us = ns / 1000, packed = (us >> 32 ? ~0ULL : us) << 32 | (u32)(now / 1000);

	ADD(connection->counts.gap_ns, ns);
	ADD_TO_HISTOGRAM(connection->counts.gaps, GAPS, ns);
	if (packed > connection->state.longest_gap)
		connection->state.longest_gap = packed;
}

/* Sequences are kept as the header has them, plus one, so that zeroes match no message. */
INLINE void set_next(struct waiting *next, u64 sequence, u64 now)
{
	next->since = now;
	asm volatile("" ::: "memory");
	next->sequence = sequence + 1;
}

INLINE u64 next_since(volatile struct waiting *next, u64 sequence)
{
	return next->sequence == sequence + 1 ? next->since : 0;
}

INLINE void note_next_message(struct connection *connection, u64 path, u32 index)
{
	struct waiting *next = &connection->state.next[index];
	u64 message = 0, first = address_of(FIELD(u64, path, PATH_QUEUED));

#ifdef PATH_TRANSMITTING
	message = address_of(FIELD(u64, path, PATH_TRANSMITTING));
#endif
	if (!message && first == address_of(path) + PATH_QUEUED)
		return;
	u64 sequence = READ(u64, message ?: first - QUEUED_ITEM, QUEUED_SEQUENCE);
	/* A congestion map has no number. */
	if (sequence && !next_since(next, sequence))
		set_next(next, sequence, bpf_ktime_get_ns());
}
