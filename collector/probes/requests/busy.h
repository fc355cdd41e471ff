/* The short way, for a socket that is used every tick. Timing each of its requests would take 6% from a cache
 * server, so most are only counted. One that lasts two ticks leaves the short way, so no stall is missed. */

#define BUSY_AFTER 256 /* answers */
#define UNTIMED 63 /* requests, after each that is timed */
#define ANSWERING_SLOTS 1024
#define BUSY_SLOTS (1 << BUSY_SHIFT)

/* waits/endpoints.py reads `service` and `answered`, which only goes up. */
struct busy_socket {
	u64 service, answered, socket;
	u32 tick; /* of its last use */
	u8 left, is_open, is_server, is_ahead; /* the last: of its exchange */
	u32 reader, answered_before; /* of a server's open request: who read it, and their answers until then */
};
struct busy_socket_bytes { u64 words[8]; };
BPF_F_TABLE("array", u32, struct busy_socket_bytes, busy_sockets, BUSY_SLOTS, BPF_F_MMAPABLE);

struct answer_count { u64 words[8]; };
BPF_ARRAY(answer_counts, struct answer_count, ANSWERING_SLOTS); /* by a tid's low bits */

INLINE u64 *answers_of(u32 tid)
{
	u32 slot = tid % ANSWERING_SLOTS;

	return (u64 *)answer_counts.lookup(&slot);
}

INLINE struct busy_socket *busy_slot(u64 socket)
{
	u32 slot = socket * 0x9E3779B97F4A7C15ULL >> (64 - BUSY_SHIFT);

	return (struct busy_socket *)busy_sockets.lookup(&slot);
}

INLINE bool count_untimed(struct busy_socket *busy, u64 socket, bool sends)
{
	u32 tick = bpf_jiffies64();

	if (busy->socket != socket || !busy->left || tick - busy->tick > 1)
		return false;
	bool closes = sends == busy->is_server;
	if (closes || !busy->is_open)
		busy->tick = tick;
	if (busy->is_server) {
		u32 tid = bpf_get_current_pid_tgid();
		u64 *answered = answers_of(tid);

		if (answered) {
			*answered += closes & busy->is_open;
			busy->answered_before = *answered;
		}
		busy->reader = tid;
	}
	busy->answered += closes & busy->is_open;
	busy->left -= closes & busy->is_open;
	busy->is_open = !closes;
	busy->is_ahead = true;
	return true;
}

/* A slot passes to another service only once the collector has surely read its count. */
INLINE void take_short_way(struct busy_socket *busy, u64 socket, u64 service, bool is_server)
{
	u32 tick = bpf_jiffies64();
	bool is_free = !busy->service || tick - busy->tick > BUSY_SLOT_KEPT_NS / TICK_NS;

	if (!is_free && (busy->socket != socket || busy->service != service))
		return;
	*busy = (struct busy_socket){ service, busy->answered, socket, tick, UNTIMED, .is_server = is_server };
}
