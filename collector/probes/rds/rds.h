/* The RDS probe's counts, and how a kernel object finds its connection's.
 * collector/probes/rds/records.py has the same layouts, and gives their sizes to be checked here. */

#define INLINE static __always_inline
#define ADD(field, amount) __sync_fetch_and_add(&(field), amount)
/* For an argument, and what it points to: the verifier knows their types. */
#define FIELD(type, base, offset) (*(volatile type *)((char *)(base) + (offset)))
/* By helper, at ten times the cost: it cannot follow a socket to its rds_sock, nor a remembered pointer. */
#define READ(type, base, offset) \
	({ type value_ = 0; bpf_probe_read_kernel(&value_, sizeof(value_), (void *)((u64)(base) + (offset))); value_; })

#define RETIRED (~0ULL)
#define LOOP 'l'

struct key {
	u32 local[4], peer[4];
	u8 tos;
	u8 is_ib; /* not the transport: a TCP socket's messages to its own host go by loop */
	u8 padding[6];
};

/* A drain reports `counts` and subtracts what it reported, so none is lost or counted twice. */
struct counts {
	u64 send_msg, send_xmit, ib_xmit, send_cqe, bytes, send_errors, send_ns;
	u64 cqe_timed, cqe_wait_ns, reconnects, retransmits, gap_ns;
	u64 arrived_msg, arrived_bytes, recv_msg, recv_bytes, unread_timed, unread_ns;
	u64 rdma_reads, rdma_writes, rdma_read_bytes, rdma_write_bytes, rdma_failures;
	u64 drops[DROP_REASONS];
	/* Two 32-bit buckets in each word. */
	u64 send_times[SEND_TIMES_BUCKETS / 2], rdma_times[RDMA_TIMES_BUCKETS / 2], gaps[GAPS_BUCKETS / 2];
};

struct sample {
	u64 stuck_ns;
	u32 queued, unacked;
	u32 transport; /* the first letter of its name */
	u32 connected;
};

/* A message that was seen to be the next to transmit. */
struct waiting {
	u64 sequence, since;
};

struct state {
	struct key key;
	struct sample sample;
	u64 conn; /* its rds_connection, which may have been freed since */
	u64 passive; /* the other half of an IB connection to oneself, which has the same key and no queue */
	u64 head_sequence, head_since;
	u64 timed_since;
	u64 completed_at; /* or when the adapter was given work, if it had none */
	u64 longest_gap; /* in one word, so that they stay together: its length and its end, in microseconds */
	u64 longest_unread_ns;
	u32 index, timed_position;
	u32 completions[2]; /* since the last drain, by side */
	struct waiting next[PATHS];
	u8 was_up[PATHS];
	bool in_flight, flushed;
	bool awaited; /* by a tally, so worth reporting though nothing moved */
};

struct connection {
	u64 idle_drains;
	struct state state;
	struct counts counts;
};

struct connection_record {
	struct key key;
	struct counts counts;
	struct sample sample;
	u64 index, longest_unread_ns, longest_gap_ns, longest_gap_start;
};
_Static_assert(sizeof(struct connection_record) == CONNECTION_BYTES, "records.py has this size");

/* Opaque to BCC, which would otherwise compile a formatter for each struct. */
#define SLOT(name) struct name##_slot { u64 words[sizeof(struct name) / 8]; }
SLOT(key);
SLOT(connection);
SLOT(connection_record);

/* Hashing a key would be most of a program's cost. So the counts are in an array, and `rds_recent` remembers
 * where an rds_connection's were, by its address. */
BPF_ARRAY(rds_connections, struct connection_slot, MOST_CONNECTIONS);
BPF_HASH(rds_indexes, struct key_slot, u32, MOST_CONNECTIONS);
BPF_ARRAY(rds_recent, u32, 1 << RECENT_BITS);
BPF_QUEUE(rds_free, u32, MOST_CONNECTIONS);
enum { TOTAL_DROPPED, TOTAL_INDEXES, TOTALS };
BPF_ARRAY(rds_totals, u64, TOTALS);

/* An argument as a plain number: the verifier allows a pointer no multiplication. */
INLINE u64 address_of(u64 pointer)
{
	asm volatile("%0 = -%0" : "+r"(pointer));
	return -pointer;
}

INLINE u32 slot_of(u64 address, int bits)
{
	return address * 0x9e3779b97f4a7c15 >> (64 - bits);
}

INLINE u64 *total(u32 which)
{
	return rds_totals.lookup(&which);
}

INLINE void count_dropped(void)
{
	u64 *dropped = total(TOTAL_DROPPED);

	if (dropped)
		ADD(*dropped, 1);
}

/* A drain retires an idle entry by the same word, so a writer always learns that it came too late. */
INLINE void *claim(u64 *idle_drains)
{
	if (idle_drains && (!*idle_drains || __sync_lock_test_and_set(idle_drains, 0) != RETIRED))
		return idle_drains;
	count_dropped();
	return NULL;
}

/* Threads and tallies each have a small array in front of their hash map. A slot there belongs to the first
 * that hashes to it, until it is retired. */
struct lease {
	u64 idle_drains;
	u64 owner; /* its key plus one, or 0 */
};

INLINE bool is_leased_to(struct lease *lease, u64 key)
{
	return lease && lease->owner == key + 1;
}

INLINE bool take_lease(struct lease *lease, u64 key)
{
	if (!lease || lease->owner || __sync_val_compare_and_swap(&lease->owner, 0, key + 1))
		return false;
	lease->idle_drains = 0;
	return true;
}

/* The buckets of schemas/histogram.py, from `first` on. The outer two take what lies beyond. */
INLINE void add_to_histogram(u64 *words, u64 first, u64 count, u64 ns)
{
	u64 power = 0, rest = ns |= 4;

	/* With no branch, or the verifier would follow the rest of the program once for each power. */
#pragma unroll
	for (int shift = 5; shift >= 0; shift--) {
		u64 step = -(rest >> (1 << shift));

		asm volatile("" : "+r"(step));
		step = step >> 63 << shift;
		rest >>= step;
		power += step;
	}
	u64 bucket = 4 * power + (ns >> (power - 2) & 3);
	bucket = bucket < first ? 0 : bucket - first;
	asm volatile("" : "+r"(bucket)); /* or the check that the verifier needs is optimised away */
	if (bucket >= count)
		bucket = count - 1;
	ADD(words[bucket / 2], 1ULL << 32 * (bucket & 1));
}
#define ADD_TO_HISTOGRAM(words, NAME, ns) add_to_histogram(words, NAME##_FIRST, NAME##_BUCKETS, ns)

INLINE struct connection *connection_number(u32 index)
{
	return (struct connection *)rds_connections.lookup(&index);
}

INLINE struct connection *find_connection(struct key *key)
{
	struct key_slot *slot = (struct key_slot *)key;
	u32 *index = rds_indexes.lookup(slot);

	return index ? connection_number(*index) : NULL;
}

INLINE void add_connection(struct key *key)
{
	struct key_slot *slot = (struct key_slot *)key;
	u64 *used = total(TOTAL_INDEXES);
	u32 index = 0;

	if (rds_free.pop(&index)) {
		if (!used || *used >= MOST_CONNECTIONS)
			return;
		index = __sync_fetch_and_add(used, 1);
	}
	struct connection *connection = connection_number(index);
	if (!connection)
		return;
	/* A retired entry's counts are zero already. */
	__builtin_memset(&connection->state, 0, sizeof(connection->state));
	connection->state.key = *key;
	connection->state.index = index;
	connection->idle_drains = 0;
	if (rds_indexes.insert(slot, &index)) /* another CPU was first */
		rds_free.push(&index, 0);
}

INLINE struct connection *connection_at(struct key *key, u8 letter)
{
	struct connection *connection = find_connection(key);

	if (!connection) {
		add_connection(key);
		connection = find_connection(key);
	}
	if ((connection = claim((u64 *)connection)) && !connection->state.sample.transport)
		connection->state.sample.transport = letter;
	return connection;
}

INLINE u8 transport_letter(u64 transport)
{
	return READ(u8, transport, TRANSPORT_NAME);
}

/* Returns the transport's letter. Over loop, a message arrives on the connection that sent it. */
INLINE u8 key_of_conn(struct key *key, u64 conn, bool receiving)
{
	u8 letter = transport_letter(READ(u64, conn, CONN_TRANSPORT));
	u64 local = receiving && letter == LOOP ? CONN_PEER : CONN_LOCAL;

	bpf_probe_read_kernel(key->local, 16, (void *)(conn + local));
	bpf_probe_read_kernel(key->peer, 16, (void *)(conn + CONN_LOCAL + CONN_PEER - local));
	key->tos = READ(u8, conn, CONN_TOS);
	key->is_ib = letter == 'i';
	return letter;
}

INLINE bool is_conn_of(struct key *key, u64 conn)
{
	struct key found = {};
	u64 differences = 0;

	if (!conn || !key_of_conn(&found, conn, false))
		return false;
#pragma unroll
	for (int i = 0; i < sizeof(found) / 4; i++)
		differences |= ((u32 *)&found)[i] ^ ((u32 *)key)[i];
	return !differences;
}

INLINE u32 *recent_index(u64 conn)
{
	u32 slot = slot_of(conn, RECENT_BITS);

	return rds_recent.lookup(&slot);
}

INLINE struct connection *recent_connection(u64 conn)
{
	u32 *index = recent_index(conn);
	struct connection *connection = index ? connection_number(*index) : NULL;

	return connection && conn && (connection->state.conn == conn || connection->state.passive == conn) ?
		connection : NULL;
}

INLINE struct connection *connection_for(u64 conn, bool receiving)
{
	struct connection *connection = recent_connection(conn);
	struct key key = {};

	if (connection && !(receiving && connection->state.sample.transport == LOOP))
		return claim((u64 *)connection);
	u8 letter = key_of_conn(&key, conn, receiving);
	u32 *index = recent_index(conn);

	connection = connection_at(&key, letter);
	if (connection && index && !(receiving && letter == LOOP)) {
		if (READ(u64, conn, CONN_HASHED))
			connection->state.conn = conn;
		else
			connection->state.passive = conn;
		connection->state.sample.transport = letter;
		*index = connection->state.index;
	}
	return connection;
}
#define connection_of(conn) connection_for(conn, false)
#define receiving_connection_of(conn) connection_for(conn, true)

INLINE u64 sequence_of(u64 item)
{
	return __builtin_bswap64(READ(u64, item - QUEUED_ITEM, QUEUED_SEQUENCE));
}

/* From the sequence numbers at a list's ends: no walk, and no lock. Cancelled messages between them count. */
INLINE u32 list_depth(u64 list, u64 *head_sequence)
{
	u64 first = READ(u64, list, 0), last = READ(u64, list, 8);

	if (first == list || last == list || !first)
		return 0;
	u64 head = sequence_of(first), tail = sequence_of(last);
	/* A message that left meanwhile may have been freed. */
	if (READ(u64, list, 0) != first || tail - head >= 1 << 24)
		return 0;
	*head_sequence += head + 1;
	return tail - head + 1;
}
