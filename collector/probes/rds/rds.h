/* The RDS probe's maps, and how a kernel object finds its entry in them.
 * collector/probes/rds/records.py has the same layouts, and gives their sizes to be checked here. */

#define INLINE static __always_inline
#define ADD(field, amount) __sync_fetch_and_add(&(field), amount)
/* By helper, since the verifier cannot follow a socket to its rds_sock, nor a remembered pointer. */
#define READ(type, base, offset) \
	({ type value_ = 0; bpf_probe_read_kernel(&value_, sizeof(value_), (void *)((u64)(base) + (offset))); value_; })

#define UP(path) (READ(u32, path, PATH_STATE) == STATE_UP)

#define FAMILY_INET 2
#define FAMILY_INET6 10
#define RETIRED (~0ULL)

struct key {
	u32 local[4], peer[4];
	u8 tos;
	u8 is_ib; /* not the transport: a TCP socket's messages to its own host go by loop */
	u16 tally; /* 0 in `rds_connections` */
	u32 item; /* a tally's pid, tid or errno */
};

/* A drain reports `counts` and subtracts what it reported, so none is lost or counted twice. */
struct counts {
	u64 send_msg, send_xmit, ib_xmit, send_cqe, bytes, send_errors, send_ns;
	u64 cqe_timed, cqe_wait_ns, reconnects, retransmits;
	u64 send_times[BUCKET_COUNT / 2]; /* two 32-bit buckets each */
};

struct sample {
	u64 stuck_ns;
	u32 queued, unacked;
	u32 transport; /* the first letter of its name */
	u32 connected;
};

struct connection {
	u64 idle_drains;
	struct counts counts;
	struct sample sample;
	u64 conn; /* its rds_connection, which may have been freed since */
	u64 head_sequence, head_since;
	u64 timed_since;
	u32 timed_position;
	u8 was_up[PATHS];
	bool blocked_on; /* by a sender, so worth reporting though nothing moved */
};

struct tally {
	u64 idle_drains;
	u64 count, bytes;
	char comm[16];
};

struct call {
	u64 start, task, socket, message;
};

struct connection_record {
	struct key key;
	struct counts counts;
	struct sample sample;
};

struct tally_record {
	struct key key;
	u64 count, bytes;
	char comm[16];
};
_Static_assert(sizeof(struct connection_record) == CONNECTION_BYTES, "records.py has this size");
_Static_assert(sizeof(struct tally_record) == TALLY_BYTES, "records.py has this size");

/* Opaque to BCC, which would otherwise compile a formatter for each struct. */
struct key_slot { u64 words[sizeof(struct key) / 8]; };
struct connection_slot { u64 words[sizeof(struct connection) / 8]; };
struct tally_slot { u64 words[sizeof(struct tally) / 8]; };
struct call_slot { u64 words[sizeof(struct call) / 8]; };
BPF_HASH(rds_connections, struct key_slot, struct connection_slot, MOST_CONNECTIONS);
BPF_HASH(rds_tallies, struct key_slot, struct tally_slot, MOST_TALLIES);
BPF_HASH(rds_calls, u32, struct call_slot, MOST_CALLS);
BPF_ARRAY(rds_dropped, u64, 1);

/* Too large for the stack: an entry of zeroes, and the record that the one reader is writing. */
enum { SCRATCH_ZEROES, SCRATCH_RECORD, SCRATCH_COUNT };
struct scratch_slot { u64 words[(sizeof(struct key) + sizeof(struct connection)) / 8]; };
BPF_ARRAY(rds_scratch, struct scratch_slot, SCRATCH_COUNT);

INLINE void *scratch(u32 index)
{
	return rds_scratch.lookup(&index);
}

INLINE void count_dropped(void)
{
	u32 first = 0;
	u64 *dropped = rds_dropped.lookup(&first);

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

INLINE struct connection *connection_at(struct key *key)
{
	struct key_slot *slot = (struct key_slot *)key;
	void *found = rds_connections.lookup(slot);

	if (!found) {
		struct connection_slot *zeroes = scratch(SCRATCH_ZEROES);

		if (zeroes)
			rds_connections.insert(slot, zeroes);
		found = rds_connections.lookup(slot);
	}
	return claim(found);
}

INLINE void read_process_name(char *comm, u64 task)
{
	bpf_probe_read_kernel_str(comm, 16, (void *)(READ(u64, task, TASK_LEADER) + TASK_COMM));
}

INLINE void add_to_tally(struct key *key, u16 kind, u32 item, u64 count, u64 bytes)
{
	struct key_slot *slot = (struct key_slot *)key;

	key->tally = kind;
	key->item = item;
	struct tally *tally = (struct tally *)rds_tallies.lookup(slot);
	if (!tally) {
		struct tally fresh = {};
		struct tally_slot *value = (struct tally_slot *)&fresh;

		read_process_name(fresh.comm, bpf_get_current_task());
		rds_tallies.insert(slot, value);
		tally = (struct tally *)rds_tallies.lookup(slot);
	}
	if ((tally = claim((u64 *)tally))) {
		ADD(tally->count, count);
		ADD(tally->bytes, bytes);
	}
}

INLINE u8 transport_letter(u64 transport)
{
	return READ(u8, transport, TRANSPORT_NAME);
}

/* Both return the transport's letter. */
INLINE u8 key_of_conn(struct key *key, u64 conn)
{
	u8 letter = transport_letter(READ(u64, conn, CONN_TRANSPORT));

	bpf_probe_read_kernel(key->local, 16, (void *)(conn + CONN_LOCAL));
	bpf_probe_read_kernel(key->peer, 16, (void *)(conn + CONN_PEER));
	key->tos = READ(u8, conn, CONN_TOS);
	key->is_ib = letter == 'i';
	return letter;
}

/* Not from rs_conn: threads that share a socket overwrite it for each other. */
INLINE u8 key_of_send(struct key *key, u16 *port, u64 socket, u64 message)
{
	u64 sock = READ(u64, socket, SOCKET_SOCK);
	u8 letter = transport_letter(READ(u64, sock, SOCK_TRANSPORT));
	u32 length = READ(u32, message, MESSAGE_NAME_LENGTH);

	bpf_probe_read_kernel(key->local, 16, (void *)(sock + SOCK_LOCAL));
	key->tos = READ(u8, sock, SOCK_TOS);
	key->is_ib = letter == 'i';
	if (!length) {
		bpf_probe_read_kernel(key->peer, 16, (void *)(sock + SOCK_PEER));
		*port = READ(u16, sock, SOCK_PEER_PORT);
		return letter;
	}
	u64 name = READ(u64, message, MESSAGE_NAME);
	struct { u16 family, port; u32 inet; } head = {};

	bpf_probe_read_kernel(&head, sizeof(head), (void *)name);
	*port = head.port;
	if (head.family == FAMILY_INET && length >= 16) {
		key->peer[2] = __builtin_bswap32(0xffff);
		key->peer[3] = head.inet;
	} else if (head.family == FAMILY_INET6 && length >= 28) {
		bpf_probe_read_kernel(key->peer, 16, (void *)(name + 8));
	}
	return letter;
}

INLINE bool is_conn_of(struct key *key, u64 conn)
{
	struct key found = {};
	u64 differences = 0;

	if (!conn || !key_of_conn(&found, conn))
		return false;
#pragma unroll
	for (int i = 0; i < sizeof(found) / 4; i++)
		differences |= ((u32 *)&found)[i] ^ ((u32 *)key)[i];
	return !differences;
}

INLINE struct connection *connection_of(struct key *key, u64 conn)
{
	u8 letter = key_of_conn(key, conn);
	struct connection *connection = connection_at(key);

	/* The passive half of an IB connection to oneself has the same key, no queue, and is in no hash. */
	if (connection && connection->conn != conn && READ(u64, conn, CONN_HASHED)) {
		connection->conn = conn;
		connection->sample.transport = letter;
	}
	return connection;
}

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
