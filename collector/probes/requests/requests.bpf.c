/* Requests on TCP, Unix and connected UDP sockets, from the times of sends and receives alone.
 *
 * A client's request is open from its send until an answer arrives. A server's is open from when its data
 * arrived until the server sends. */

#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define TCP_ESTABLISHED 1
#define TCP_CLOSE_WAIT 8
#define TURN_NS 200000 /* the parts of one message follow each other more closely */
/* The verifier wants a constant offset, so the compiler must not make one load of several. */
#define RESULT(function) ({ int result_ = ctx[ARGS_##function]; barrier_on(result_); result_; })
#define SENT_SLOTS 8192
#define SENT_TAG 0xFF /* the low bits of a time in `sent` tell sockets of one slot apart */
#define KNOWN_SLOTS 32768

enum transport { OTHER, UNIX, TCP, UDP };
enum role { NEITHER, CLIENT, SERVER };

struct exchange {
	u64 opened; /* of the open request; 0 if there is none */
	u64 read_at; /* when a server read it, or when a client last sent or received */
	u64 closed_at, usual, service, object, peer;
	u64 slow_start, slow_lost; /* requests that are too short to report alone, but far from usual */
	u32 slow_count, answers, tid, pid, answered_before, name;
	u32 inode; /* tells its socket from an earlier one at that address */
	u32 out_of_turn; /* a client's sends and receives that fit no request */
	u8 role, transport, unused[6];
};

struct endpoint_key {
	u32 period, cpu;
	u64 service;
};
struct endpoint {
	u64 service, sum, longest, address[2];
	char comm[16];
	u32 cgroups[2], pid, name;
	u16 port;
	u8 is_server, is_inet;
	u32 unused, buckets[REQUEST_BUCKETS];
};
_Static_assert(sizeof(struct endpoint) == ENDPOINT_BYTES, "waits/endpoints.py has this size");

struct exchange_bytes { u64 words[sizeof(struct exchange) / 8]; };
struct endpoint_bytes { u64 words[sizeof(struct endpoint) / 8]; };
/* By the socket's address. No event tells of a Unix socket's end, so its entry stays until that is reused. */
BPF_TABLE("lru_hash", u64, struct exchange_bytes, exchanges, MOST_SOCKETS);
/* Their inodes, by the low bits. The table above does not say what it pushes out, but this outlasts it. */
BPF_ARRAY(known_sockets, u32, KNOWN_SLOTS);
BPF_HASH(endpoints, struct endpoint_key, struct endpoint_bytes, MOST_ENDPOINTS);
BPF_ARRAY(blank_endpoint, struct endpoint_bytes, 1);
BPF_ARRAY(request_period, u32, 1);
BPF_ARRAY(sent, u64, SENT_SLOTS); /* when a Unix socket was last sent to; TCP knows that itself */

INLINE u64 *sent_to(u64 end)
{
	u32 slot = (end >> 8) % SENT_SLOTS;

	return sent.lookup(&slot);
}

/* When the latest data came. TCP counts in ticks, so a wait of less than two does not show. */
INLINE u64 arrival(void *socket, struct exchange *exchange, u64 now)
{
	if (exchange->transport == TCP) {
		u32 ticks = (u32)bpf_jiffies64() - PEEK(u32, socket, TCP_RECEIVED_AT);

		return (int)ticks > 1 ? now - (ticks - 1) * (u64)TICK_NS : now;
	}
	u64 *slot = sent_to(exchange->object), time = slot ? *slot : 0;
	if (!time || time >= now || (time ^ exchange->object) & SENT_TAG)
		return now;
	/* A sender on the short way writes no time, but then it sent within a tick of the last answer. */
	return time > exchange->closed_at ? time : exchange->opened ?: exchange->closed_at;
}

/* The listener's side of the connection, and the process that is using it. */
INLINE u64 describe_endpoint(struct endpoint *to, u64 socket, struct exchange *exchange)
{
	struct fact ends = {};
	struct event identity = {};
	void *task = bpf_get_current_task_btf();
	bool is_server = exchange->role == SERVER;

	describe_ends(&ends, socket);
	read_identity(task, &identity);
	u64 comm[2] = {}, high = is_server ? ends.address[0] : ends.peer_address[0];
	u64 low = is_server ? ends.address[1] : ends.peer_address[1];
	u16 port = is_server ? ends.port : ends.peer_port;
	bpf_probe_read_kernel_str(comm, sizeof(comm), (char *)PEEK(u64, task, TASK_LEADER) + TASK_COMM);
	if (to) {
		to->address[0] = high;
		to->address[1] = low;
		to->port = port;
		to->name = exchange->name;
		to->is_server = is_server;
		to->is_inet = exchange->transport != UNIX;
		to->cgroups[0] = identity.words[2];
		to->cgroups[1] = identity.words[3];
		__builtin_memcpy(to->comm, comm, sizeof(comm));
	}
	exchange->object = ends.object;
	exchange->peer = ends.peer;
	u64 service = mix(mix(mix(0, comm[0]), comm[1]), identity.wide[1]);
	return mix(mix(mix(service, high), low), (u64)exchange->name << 32 | port << 1 | is_server);
}

/* An accepted socket has its listener's backlog, or its path. Nothing tells which of a pair asks. */
INLINE u8 role_of(u64 socket, u8 transport)
{
	if (transport != UNIX)
		return PEEK(u32, socket, SOCKET_BACKLOG) ? SERVER : CLIENT;
#ifdef UNIX_PEER
	bool bound = bound_address(socket), peer_bound = bound_address(PEEK(u64, socket, UNIX_PEER));

	if (bound != peer_bound)
		return bound ? SERVER : CLIENT;
#endif
	return NEITHER;
}

/* One UDP socket that is not connected speaks to many, so only the clients' side of UDP shows. */
INLINE u8 transport_of(u16 family, u16 type, u16 protocol, u16 peer_port)
{
	if (family == FAMILY_UNIX)
		return type == TYPE_STREAM ? UNIX : OTHER;
	if (family != FAMILY_INET && family != FAMILY_INET6)
		return OTHER;
	if (type == TYPE_STREAM)
		return protocol == PROTOCOL_TCP ? TCP : OTHER;
	return type == TYPE_DATAGRAM && protocol == PROTOCOL_UDP && peer_port ? UDP : OTHER;
}

#define TRANSPORT_OF(READ, socket) \
	transport_of(READ(u16, socket, SOCKET_FAMILY), READ(u16, socket, SOCKET_TYPE), \
		     READ(u16, socket, SOCKET_PROTOCOL), READ(u16, socket, SOCKET_PEER_PORT))

INLINE bool was_known(u32 inode)
{
	u32 slot = inode % KNOWN_SLOTS, *known = known_sockets.lookup(&slot);

	if (!known || *known == inode)
		return known;
	*known = inode;
	return false;
}

INLINE struct exchange *exchange_of(void *socket, u64 ids, bool sends)
{
	u8 transport = TRANSPORT_OF(FIELD, socket);

	if (transport == OTHER)
		return NULL;
	void *file = FIELD(void *, FIELD(void *, socket, SOCK_SOCKET), SOCKET_FILE);
	u32 inode = FIELD(u32, FIELD(void *, file, FILE_INODE), INODE_NUMBER);
	if (!inode)
		return NULL; /* the kernel's own */
	u64 address = number_of(socket);
	struct exchange *exchange = (struct exchange *)exchanges.lookup(&address);
	if (!exchange || exchange->inode != inode) {
		struct exchange fresh = { .inode = inode, .role = role_of(address, transport) };

		/* An answer on a socket that was pushed out: its request went with it. */
		if (was_known(inode) && fresh.role == (sends ? SERVER : CLIENT))
			count_loss(LOST_REQUEST);
		exchanges.update(&address, (struct exchange_bytes *)&fresh);
		if (!(exchange = (struct exchange *)exchanges.lookup(&address))) {
			count_loss(LOST_REQUEST);
			return NULL;
		}
	}
	if (exchange->pid != ids >> 32 || !exchange->service) {
		exchange->pid = ids >> 32;
		exchange->transport = transport;
		exchange->name = name_socket(address);
		exchange->service = describe_endpoint(NULL, address, exchange);
	}
	return exchange->role == NEITHER ? NULL : exchange;
}

/* As bucket_of in schemas/histogram.py, from FIRST_REQUEST_BUCKET on. */
INLINE u32 request_bucket(u64 ns)
{
	u64 rest = ns | 4, power = 0;

	for (u32 step = 32; step; step /= 2) {
		u64 shift = -(rest >> step) >> 63 ? step : 0;

		rest >>= shift;
		power += shift;
	}
	s64 bucket = power * 4 + (ns >> (power - 2) & 3) - FIRST_REQUEST_BUCKET;
	return bucket < 0 ? 0 : bucket >= REQUEST_BUCKETS ? REQUEST_BUCKETS - 1 : bucket;
}

INLINE void count_request(u64 socket, struct exchange *exchange, u64 ns)
{
	u32 only = 0, *period = request_period.lookup(&only);
	struct endpoint_key key = { period ? *period : 0, bpf_get_smp_processor_id(), exchange->service };
	struct endpoint *endpoint = (struct endpoint *)endpoints.lookup(&key);

	if (!endpoint) {
		struct endpoint_bytes *blank = blank_endpoint.lookup(&only);

		if (blank)
			endpoints.insert(&key, blank);
		if (!(endpoint = (struct endpoint *)endpoints.lookup(&key))) {
			count_loss(LOST_REQUEST);
			return;
		}
		endpoint->service = key.service;
		describe_endpoint(endpoint, socket, exchange);
	}
	u64 bucket = request_bucket(ns);
	barrier_on(bucket);
	if (bucket < REQUEST_BUCKETS)
		endpoint->buckets[bucket]++;
	endpoint->sum += ns;
	endpoint->pid = exchange->pid;
	if (ns > endpoint->longest)
		endpoint->longest = ns;
}

INLINE void describe_request(struct fact *fact, u64 socket, struct exchange *exchange)
{
	bool is_server = exchange->role == SERVER;
	u64 *answered = answers_of(exchange->tid);

	describe_ends(fact, socket);
	fact->kind = is_server ? FACT_SERVED : FACT_REQUEST;
	fact->pid = exchange->pid;
	fact->other = exchange->tid;
	fact->tid = fact->tid ?: exchange->tid;
	fact->usual = exchange->usual;
	fact->answers = exchange->answers;
	fact->service = exchange->service;
	fact->name = exchange->name;
	if (exchange->out_of_turn > exchange->answers / 4 + 1)
		fact->flags |= MARK_STREAM;
	if (is_server && answered && fact->read_at)
		fact->meanwhile = (u32)*answered - exchange->answered_before;
	/* Where the request ends in the stream, which is the same at both ends whatever their clocks say. */
	if (exchange->transport == TCP)
		fact->sequence = PEEK(u32, socket, is_server ? TCP_RECEIVED_TO : TCP_WRITTEN_TO);
}

INLINE void close_request(u64 socket, struct exchange *exchange, u64 end, u32 tid)
{
	u64 start = exchange->opened, ns = end > start ? end - start : 0, usual = exchange->usual;
	bool is_new = exchange->answers < USUAL_AFTER, is_slow = !is_new && ns >= MILLISECOND && ns > UNUSUAL_TIMES * usual;
	u64 lost = ns;
	u32 count = 1;

	exchange->opened = 0;
	if (is_slow && ns < REPORTED_NS) {
		if (!exchange->slow_lost || start - exchange->slow_start > 2 * exchange->slow_lost + DESCRIBED_NS) {
			exchange->slow_start = start;
			exchange->slow_lost = exchange->slow_count = 0;
		}
		start = exchange->slow_start;
		lost = exchange->slow_lost += ns;
		count = ++exchange->slow_count;
	}
	if (lost >= (is_slow ? REPORTED_NS / 2 : REPORTED_NS) && (is_slow || is_new || take_spare_room(end))) {
		struct fact fact = { start, end, lost, .count = count };

		if (exchange->role == SERVER) {
			fact.tid = tid;
			fact.read_at = count > 1 ? 0 : exchange->read_at;
		}
		describe_request(&fact, socket, exchange);
		tell(&fact);
		exchange->slow_lost = 0;
	}
	/* It falls quickly and rises slowly, so that a stall does not become the usual while it lasts. */
	if (ns < usual)
		exchange->usual -= (usual - ns) / 4;
	else
		exchange->usual += is_new ? ns - usual : is_slow ? usual / 256 + 1 : (ns - usual) / 8;
	exchange->answers += exchange->answers != ~0U;
	count_request(socket, exchange, ns);
}

/* Brings an exchange up to date with what happened on the short way, to within a tick. */
INLINE void leave_short_way(struct busy_socket *busy, u64 socket, struct exchange *exchange, u64 now)
{
	if (!busy || busy->socket != socket)
		return;
	if (busy->is_ahead && exchange->answers >= BUSY_AFTER) {
		u32 ticks = (u32)bpf_jiffies64() - busy->tick;

		exchange->read_at = exchange->closed_at = now - (ticks ? ticks - 1 : 0) * (u64)TICK_NS;
		exchange->opened = busy->is_open ? exchange->read_at : 0;
		if (busy->is_server && busy->is_open) {
			exchange->tid = busy->reader;
			exchange->answered_before = busy->answered_before;
		}
	}
	busy->left = busy->is_ahead = 0;
}

INLINE int on_transfer(void *socket, int bytes, bool sends)
{
	if (bytes <= 0 || !socket)
		return 0;
	u64 address = number_of(socket);
	struct busy_socket *busy = busy_slot(address);
	if (!busy || count_untimed(busy, address, sends))
		return 0;
	u64 ids = bpf_get_current_pid_tgid();
	struct exchange *exchange = exchange_of(socket, ids, sends);
	if (!exchange)
		return 0;
	u64 now = bpf_ktime_get_ns(), *slot;
	leave_short_way(busy, address, exchange, now);
	if (sends && exchange->transport == UNIX && (slot = sent_to(exchange->peer)))
		*slot = (now & ~SENT_TAG) | (exchange->peer & SENT_TAG);
	u64 time = sends ? now : arrival(socket, exchange, now), *answered = answers_of(ids);
	if (!answered)
		return 0;
	if (exchange->role == CLIENT) {
		exchange->out_of_turn += sends == !!exchange->opened && now - exchange->read_at > TURN_NS;
		exchange->read_at = now;
	}
	if ((exchange->role == CLIENT) != sends) {
		if (!exchange->opened)
			return 0;
		bool is_busy = exchange->answers >= BUSY_AFTER && now - exchange->closed_at < TICK_NS &&
			       time - exchange->opened < UNUSUAL_TIMES * exchange->usual;
		close_request(address, exchange, time, ids);
		exchange->closed_at = now;
		if (is_busy)
			take_short_way(busy, address, exchange->service, sends);
		*answered += sends;
		return 0;
	}
	/* Further sends are pipelined on a socket that gets answers, and retries on UDP. Else they are more of
	 * one request. */
	if (!sends || !exchange->opened || (exchange->answers < USUAL_AFTER && exchange->transport != UDP))
		exchange->opened = time;
	exchange->read_at = now;
	exchange->tid = ids;
	exchange->answered_before = *answered;
	return 0;
}

/* One function serves them all, since it is slow to compile. The loader tells each copy what it is on. */
int on_socket_call(u64 *ctx)
{
	u32 call = program_constant();
	void *socket = ARGUMENT(0);
	int bytes;

#ifdef ARGS_sock_send_length
	bytes = ctx[1];
#else /* Before Linux 6.3 these have no tracepoints. A function's result follows its arguments. */
	if (call & ON_UDP)
		bytes = call & ON_SEND ? RESULT(udp_sendmsg) : RESULT(udp_recvmsg);
	else if (!(call & ON_UNIX))
		bytes = call & ON_SEND ? RESULT(tcp_sendmsg) : RESULT(tcp_recvmsg);
#ifdef ARGS_unix_stream_sendmsg
	if (call & ON_UNIX) {
		bytes = call & ON_SEND ? RESULT(unix_stream_sendmsg) : RESULT(unix_stream_recvmsg);
		socket = FIELD(void *, socket, SOCKET_SOCK);
	}
#endif
#endif
	return on_transfer(socket, bytes, call & ON_SEND);
}

/* A client that gives up has waited too, and so has the request that its server never answered. */
int on_tcp_state(u64 *ctx)
{
	if (((int)ctx[1] != TCP_ESTABLISHED && (int)ctx[1] != TCP_CLOSE_WAIT) || (int)ctx[2] == TCP_CLOSE_WAIT)
		return 0;
	u64 socket = PEEK(u64, ctx, 0);
	struct exchange *exchange = (struct exchange *)exchanges.lookup(&socket);
	if (!exchange || exchange->transport != TCP)
		return 0;
	u64 now = bpf_ktime_get_ns();
	leave_short_way(busy_slot(socket), socket, exchange, now);
	if (!exchange->opened)
		return 0;
	struct fact fact = { exchange->opened, now, now - exchange->opened, .count = 1, .flags = MARK_UNANSWERED };
	fact.read_at = exchange->role == SERVER ? exchange->read_at : 0;
	exchange->opened = 0;
	if (fact.lost < REPORTED_NS)
		return 0;
	describe_request(&fact, socket, exchange);
	tell(&fact);
	return 0;
}

/* A socket that has not been used since the probe began may have a request open from before. TCP knows when
 * it last sent and received. A Unix socket shows only that data lies unread. */
INLINE void adopt(u64 socket, u32 inode, void *task, u64 now)
{
	u8 transport = TRANSPORT_OF(PEEK, socket);
	struct exchange fresh = { .inode = inode, .tid = tid_of(task), .pid = pid_of(task), .transport = transport };

	if (transport == OTHER || PEEK(u8, socket, SOCKET_STATE) != TCP_ESTABLISHED)
		return;
	fresh.role = role_of(socket, transport);
	if (transport == TCP && fresh.role == CLIENT) {
		u32 sent_at = PEEK(u32, socket, TCP_SENT_AT);

		if (PEEK(u32, socket, TCP_SEGMENTS_SENT) && (int)(sent_at - PEEK(u32, socket, TCP_RECEIVED_AT)) > 0)
			fresh.opened = now - (u32)(bpf_jiffies64() - sent_at) * (u64)TICK_NS;
	}
#ifdef UNIX_PEER
	if (transport == UNIX && fresh.role == CLIENT)
		fresh.opened = PEEK(u32, PEEK(u64, socket, UNIX_PEER), SOCKET_QUEUED) ? now : 0;
#endif
	fresh.name = fresh.opened ? name_socket(socket) : 0;
	if (fresh.opened || (transport == TCP && fresh.role == SERVER && PEEK(u32, socket, SOCKET_QUEUED)))
		exchanges.update(&socket, (struct exchange_bytes *)&fresh);
}

int list_open_requests(u64 *ctx)
{
	void *task = ARGUMENT(1);
	u64 file = PEEK(u64, ctx, 24);

	if (!task || type_of(file) != FILE_SOCKET)
		return 0;
	u64 socket = socket_of(file), now = bpf_ktime_get_ns();
	u32 inode = PEEK(u32, PEEK(u64, file, FILE_INODE), INODE_NUMBER);
	struct exchange *exchange = (struct exchange *)exchanges.lookup(&socket);
	if (!exchange || exchange->inode != inode) {
		adopt(socket, inode, task, now);
		return 0;
	}
	if (exchange->pid != pid_of(task))
		return 0;
	struct busy_socket *busy = busy_slot(socket);
	if (busy && busy->socket == socket && (u32)bpf_jiffies64() - busy->tick <= 1)
		return 0;
	leave_short_way(busy, socket, exchange, now);
	struct fact fact = { .end = now, .count = 1, .flags = MARK_ONGOING };
	bool has_unread = PEEK(u32, socket, SOCKET_QUEUED);
	fact.start = exchange->opened;
	if (exchange->role == CLIENT) {
		if (has_unread)
			return 0; /* it has its answer */
		if (exchange->transport == TCP && PEEK(u8, socket, TCP_RETRANSMITS))
			fact.flags |= MARK_UNACKNOWLEDGED;
	} else if (exchange->opened) {
		fact.read_at = exchange->read_at;
	} else if (exchange->role == SERVER && has_unread) {
		fact.start = arrival((void *)socket, exchange, now);
	}
	fact.lost = now - fact.start;
	if (!fact.start || (s64)fact.lost < (s64)REPORTED_NS)
		return 0;
	describe_request(&fact, socket, exchange);
	bpf_seq_write(ITERATOR(ctx), &fact, sizeof(fact));
	return 0;
}
