/* What a sleeping task waits for, from the registers that it saved on entering the kernel. The scheduler's
 * probe calls futex_key, io_worker_key, note_sender and note_wakeup. */

#define FUTEX_COMMAND 0x7F
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13
#define FUTEX_CONTENDED 2 /* what a mutex's word holds while it has waiters */
#define FILE_TYPE 0170000
#define FILE_PIPE 0010000
#define FILE_REGULAR 0100000
#define FILE_SOCKET 0140000
#define SIGNAL_KILL (1 << 8)
#define KERNEL_FROZEN 0x8000
#define SOFTIRQ_NET_RX (LAYER_SOFTIRQ << LAYER_SHIFT | 3)
#define MOST_LOCKS 32 /* on one file, that are looked through */
#define FEW_POLLED 7 /* the top three levels of an epoll's tree */

#ifdef MACHINE_x86_64
#define CALL_ARGUMENT(task, n) FIELD(u64, (void *)bpf_task_pt_regs(task), REGS_ARGUMENT_##n)
#else
#define CALL_ARGUMENT(task, n) FIELD(u64, (void *)bpf_task_pt_regs(task), (n) ? REGS_ALL + 8 * (n) : REGS_ARGUMENT_0)
#endif

/* A file lock that a thread asked for and has not got. The keeper lists the facts, which have no kind if the
 * thread sleeps until it does. */
struct refusal {
	struct fact fact;
	u64 inode, first_byte, last_byte;
};
struct refusal_bytes { u64 words[sizeof(struct refusal) / 8]; };
BPF_TABLE("lru_hash", u32, struct refusal_bytes, refusals, 512);

INLINE bool waits_for_mutex(void *task)
{
	u32 command = CALL_ARGUMENT(task, 1) & FUTEX_COMMAND;

	return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
	       (command == FUTEX_WAIT && (u32)CALL_ARGUMENT(task, 2) == FUTEX_CONTENDED && !CALL_ARGUMENT(task, 3));
}

/* Lets the core join a wait that timeouts cut up. Few bits, or the recorder's tape would pack badly. */
INLINE u16 futex_key(void *task)
{
	if (waits_for_mutex(task))
		return SLEEP_KEY_MUTEX;
	return CALL_ARGUMENT(task, 3) ? SLEEP_KEY_TIMED | (u8)mix(0, CALL_ARGUMENT(task, 0) >> 6) : 0;
}

INLINE u16 io_worker_key(void *task)
{
#if defined(TASK_WORKER) && defined(IO_WORKER_WORK)
	if (FIELD(u32, task, TASK_FLAGS) & PF_IO_WORKER && !PEEK(u64, PEEK(u64, task, TASK_WORKER), IO_WORKER_WORK))
		return SLEEP_KEY_FOR_WORK;
#endif
	return 0;
}

INLINE bool is_write(u16 call)
{
	return call == CALL_write || call == CALL_writev || call == CALL_sendto || call == CALL_sendmsg ||
	       call == CALL_sendmmsg || call == CALL_sendfile || call == CALL_vmsplice;
}

INLINE bool is_read(u16 call)
{
	return call == CALL_read || call == CALL_readv || call == CALL_recvfrom || call == CALL_recvmsg ||
	       call == CALL_recvmmsg;
}

INLINE bool is_file_io(u16 call)
{
	return call == CALL_pread64 || call == CALL_pwrite64 || call == CALL_preadv || call == CALL_pwritev ||
	       call == CALL_preadv2 || call == CALL_pwritev2 || call == CALL_fsync || call == CALL_fdatasync;
}

/* Within a host a packet is received in a softirq, but before its sender's system call returns. */
INLINE void note_sender(struct event *event)
{
	if (event->ref != SOFTIRQ_NET_RX)
		return;
	void *task = bpf_get_current_task_btf();
	if (is_write(syscall_of(task)))
		event->other = tid_of(task);
}

INLINE u64 file_of(void *task, u32 descriptor)
{
	u64 table = PEEK(u64, PEEK(u64, task, TASK_FILES), FILES_TABLE);

	if (descriptor >= PEEK(u32, table, TABLE_SIZE))
		return 0;
	return PEEK(u64, PEEK(u64, table, TABLE_FILES), 8 * (u64)descriptor);
}

INLINE u16 type_of(u64 file)
{
	return PEEK(u16, PEEK(u64, file, FILE_INODE), INODE_MODE) & FILE_TYPE;
}

INLINE u64 socket_of(u64 file)
{
	return PEEK(u64, PEEK(u64, file, FILE_PRIVATE), SOCKET_SOCK);
}

/* The first lock on these bytes that is neither owner's. Returns it, or 0. */
INLINE u64 lock_in_the_way(u64 inode, bool is_flock, u64 owner, u64 other_owner, u64 first, u64 last)
{
	u64 context = PEEK(u64, inode, INODE_LOCKS), head = context + (is_flock ? LOCKS_FLOCK : LOCKS_POSIX), link = head;

#pragma nounroll
	for (int count = 0; count < MOST_LOCKS; count++) {
		link = PEEK(u64, link, 0);
		if (!link || link == head)
			break;
		u64 lock = link - LOCK_LINK, holder = PEEK(u64, lock, LOCK_OWNER);
		if (holder != owner && holder != other_owner && PEEK(u64, lock, LOCK_FIRST) <= last &&
		    PEEK(u64, lock, LOCK_LAST) >= first)
			return lock;
	}
	return 0;
}

/* With its inode, since the kernel soon gives a closed file's address to another. */
INLINE u64 key_of_file(u64 file)
{
	return mix(mix(0, file), PEEK(u64, file, FILE_INODE));
}

/* An flock or an OFD lock belongs to its file, and so can be inherited. A POSIX lock ends with its process. */
INLINE void describe_holder(struct fact *fact, u64 lock)
{
	u64 file = PEEK(u64, lock, LOCK_FILE);

	fact->other = PEEK(u32, lock, LOCK_PID);
	fact->peer = PEEK(u64, lock, LOCK_OWNER) == file ? key_of_file(file) : 0;
}

INLINE void describe_file_lock(struct fact *fact, void *task, u64 file)
{
	u64 inode = PEEK(u64, file, FILE_INODE), first = 0, last = ~0ULL;
	struct refusal *asked = (struct refusal *)refusals.lookup(&fact->tid);

	if (asked && asked->inode == inode) {
		first = asked->first_byte;
		last = asked->last_byte;
	}
	u64 lock = lock_in_the_way(inode, fact->syscall == CALL_flock, file, PEEK(u64, task, TASK_FILES), first, last);
	fact->kind = FACT_FILE_LOCK;
	fact->object = PEEK(u64, inode, INODE_NUMBER);
	describe_holder(fact, lock);
}

/* An event loop sleeps for its sockets. A thread that polls none waits for a signal or for another thread. */
INLINE bool may_poll_sockets(u64 file)
{
	u64 root = PEEK(u64, PEEK(u64, file, FILE_PRIVATE), EPOLL_ROOT);

#pragma nounroll
	for (u32 place = 1; place <= 2 * FEW_POLLED + 1; place++) {
		u64 node = root;

		/* Below its highest bit, a place spells the turns from the root. */
#pragma nounroll
		for (int turn = 2; turn >= 0; turn--)
			if (place >> (turn + 1))
				node = PEEK(u64, node, place >> turn & 1 ? NODE_RIGHT : NODE_LEFT);
		if (node && (place > FEW_POLLED || type_of(PEEK(u64, node, POLLED_FILE)) == FILE_SOCKET))
			return true;
	}
	return false;
}

/* The kernel counts a stopped task as frozen too. Its switch tells the two apart. */
INLINE bool is_frozen(void *task)
{
#ifdef TASK_FROZEN_BIT
	if (PEEK(u8, task, TASK_FROZEN_BIT / 8) >> TASK_FROZEN_BIT % 8 & 1)
		return true;
#endif
	return raw_state_of(task) & KERNEL_FROZEN;
}

/* Leaves `kind` 0 if there is nothing to say. With `evidence_only`, so it does for what may be idleness. */
INLINE void describe_sleep(struct fact *fact, void *task, bool evidence_only)
{
	u16 call = fact->syscall = syscall_of(task);
	u64 first = CALL_ARGUMENT(task, 0);

	fact->tid = tid_of(task);
	fact->pid = pid_of(task);
	if (raw_state_of(task) & KERNEL_TRACED) {
		fact->kind = FACT_TRACED;
		fact->other = PEEK(u32, PEEK(u64, task, TASK_TRACER), TASK_PID);
	} else if (is_frozen(task)) {
		fact->kind = FACT_FROZEN;
	} else if (call == CALL_futex) {
		fact->object = first;
		fact->kind = waits_for_mutex(task) ? FACT_MUTEX : evidence_only ? 0 : FACT_FUTEX;
	} else if (call == CALL_select || call == CALL_pselect6 || call == CALL_poll || call == CALL_ppoll) {
		if (!(u32)(call == CALL_poll || call == CALL_ppoll ? CALL_ARGUMENT(task, 1) : first))
			fact->kind = FACT_NAP;
	} else if (call == CALL_epoll_wait || call == CALL_epoll_pwait || call == CALL_epoll_pwait2) {
		if (!may_poll_sockets(file_of(task, first)))
			fact->kind = FACT_EVENTS;
	} else {
		u32 command = CALL_ARGUMENT(task, 1);
		bool locks = call == CALL_flock || (call == CALL_fcntl && (command == SETLKW || command == OFD_SETLKW));
		bool writes = is_write(call), blocked = raw_state_of(task) & KERNEL_UNINTERRUPTIBLE;

		if (!locks && !writes && call != CALL_connect &&
		    ((evidence_only && !blocked) || !(is_read(call) || is_file_io(call))))
			return;
		u64 file = file_of(task, first);
		u16 type = type_of(file);
		if (locks || (type == FILE_REGULAR && (blocked || !evidence_only))) {
			fact->kind = FACT_FILE;
			if (locks)
				describe_file_lock(fact, task, file);
			fact->name = name_file(file);
		} else if (type == FILE_PIPE) {
			fact->kind = writes ? FACT_PIPE_WRITE : FACT_PIPE_READ;
			fact->other = PEEK(u32, PEEK(u64, task, TASK_PARENT), TASK_PID);
			fact->object = PEEK(u64, PEEK(u64, file, FILE_INODE), INODE_NUMBER);
		} else if (type == FILE_SOCKET) {
			u64 socket = socket_of(file);

			fact->kind = writes ? FACT_SOCKET_WRITE : call == CALL_connect ? FACT_CONNECT : FACT_SOCKET_READ;
			describe_ends(fact, socket);
			if (!fact->object)
				fact->kind = 0;
			fact->name = name_socket(socket);
		}
	}
}

/* The scheduler has just noted when it was queued, and knows when it last got a CPU: no clock is read. */
INLINE void note_wakeup(void *task)
{
	s64 away = FIELD(u64, task, TASK_LAST_QUEUED) - FIELD(u64, task, TASK_LAST_ARRIVAL);

	if (__builtin_expect(away < (s64)DESCRIBED_NS, 1) || is_kernel_thread(task))
		return;
	struct fact fact = {};
	u64 pending = FIELD(u64, task, TASK_PENDING) | FIELD(u64, FIELD(void *, task, TASK_SIGNALS), SIGNALS_PENDING);
	pending &= ~FIELD(u64, task, TASK_BLOCKED_SIGNALS);
	describe_sleep(&fact, task, away < (s64)REPORTED_NS && !pending);
	if (!fact.kind)
		return;
	/* One that polls no socket may be waiting for just such a signal. */
	if (fact.kind == FACT_EVENTS ? pending & SIGNAL_KILL : pending)
		fact.flags |= MARK_SIGNALLED;
	fact.end = bpf_ktime_get_ns();
	if (fact.kind >= FACT_FUTEX && !(fact.flags & MARK_SIGNALLED) && !take_spare_room(fact.end))
		return;
	fact.start = fact.end - away;
	tell(&fact);
}
