/* File locks that are polled for, signals that stop, the freezer, reclaim, and the sleeps that go on. */

#define LOCK_DEFERRED 1
#define LOCK_UNLOCK 2
#define KERNEL_EAGAIN 11
#define FIRST_STOP_SIGNAL 19
#define LAST_STOP_SIGNAL 22
#define MODE_READ 1
#define TCP_LISTENING 10
#define LARGEST_STACK (1 << 17)
#define FUTEX_OWNER 0x3FFFFFFF
#define LOCK_BEING_WRITTEN 3 /* an rwsem's bits for a writer and for waiters */

INLINE int on_lock(u64 *ctx, bool is_flock)
{
	u64 ids = bpf_get_current_pid_tgid(), inode = PEEK(u64, ctx, 0), asked = PEEK(u64, ctx, 8);
	int result = ctx[2];
	u32 tid = ids;
	struct refusal *known = (struct refusal *)refusals.lookup(&tid);
	bool refused = result == -KERNEL_EAGAIN || result == LOCK_DEFERRED;

	if (!known && !refused)
		return 0;
	u64 now = bpf_ktime_get_ns(), first = PEEK(u64, asked, LOCK_FIRST), last = PEEK(u64, asked, LOCK_LAST);
	bool same = known && known->inode == inode && known->first_byte == first && now - known->fact.end < RETRY_WITHIN_NS;
	bool granted = same && !result && PEEK(u8, asked, LOCK_TYPE) != LOCK_UNLOCK;
	if (known && (granted || (refused && !same))) {
		if (granted)
			known->fact.end = now;
		if (known->fact.kind && known->fact.name)
			tell(&known->fact);
		refusals.delete(&tid);
	}
	if (!refused)
		return 0;
#ifdef COPIES_USER_STACKS
	end_quiet(SIGN_LOCK);
#endif
	if (!same) {
		struct refusal fresh = {
			{ now, .object = PEEK(u64, inode, INODE_NUMBER), .tid = tid, .pid = ids >> 32 }, inode, first, last
		};

		refusals.update(&tid, (struct refusal_bytes *)&fresh);
		known = (struct refusal *)refusals.lookup(&tid);
	}
	if (!known)
		return 0;
	struct fact *fact = &known->fact;
	u64 owner = PEEK(u64, asked, LOCK_OWNER), lock = lock_in_the_way(inode, is_flock, owner, owner, first, last);
	fact->end = now;
	fact->count++;
	fact->kind = result == LOCK_DEFERRED ? 0 : FACT_LOCK_POLLED;
	if (lock)
		describe_holder(fact, lock);
	if (!fact->name && now - fact->start >= DESCRIBED_NS)
		fact->name = name_file(PEEK(u64, asked, LOCK_FILE));
	return 0;
}

/* The loader gives each copy 1 for flock, or 0. */
int on_lock_request(u64 *ctx) { return on_lock(ctx, program_constant()); }

INLINE void tell_of_sender(struct fact *fact)
{
	fact->start = fact->end = bpf_ktime_get_ns();
	fact->other = bpf_get_current_pid_tgid();
	tell(fact);
}

int on_signal(u64 *ctx)
{
	u32 number = ctx[0];

	if (number < FIRST_STOP_SIGNAL || number > LAST_STOP_SIGNAL)
		return 0;
	struct fact fact = { .kind = FACT_SIGNAL, .pid = pid_of(ARGUMENT(2)), .count = number };
	tell_of_sender(&fact);
	return 0;
}

int on_freeze(u64 *ctx)
{
	struct fact fact = { .kind = FACT_FREEZE, .name = mix(0, cgroup_id(ARGUMENT(0))) | 1 };
	char *text = place_of_name(fact.name);

	if (text)
		bpf_probe_read_kernel_str(text, NAME_BYTES, ARGUMENT(1));
	tell_of_sender(&fact);
	return 0;
}

#define MAGIC_PROC 0x9FA0
#define MAGIC_SYSFS 0x62656572
#define MAGIC_CGROUP 0x27E0EB
#define MAGIC_CGROUP2 0x63677270

/* Reclaim and compaction run on the CPU, in the thread that wanted memory. */
struct pressure {
	u64 began, start, end, lost;
};
struct pressure_bytes { u64 words[sizeof(struct pressure) / 8]; };
BPF_TABLE("lru_hash", u32, struct pressure_bytes, pressures, 1024);

/* One that writes to a control such as memory.reclaim or compact_memory asked for it. That is its work. */
INLINE bool writes_a_control(void *task)
{
	if (!is_write(syscall_of(task)))
		return false;
	u64 inode = PEEK(u64, file_of(task, CALL_ARGUMENT(task, 0)), FILE_INODE);
	u32 magic = PEEK(u32, PEEK(u64, inode, INODE_FILESYSTEM), FILESYSTEM_MAGIC);

	return magic == MAGIC_PROC || magic == MAGIC_SYSFS || magic == MAGIC_CGROUP || magic == MAGIC_CGROUP2;
}

int on_reclaim_begin(u64 *ctx)
{
	void *task = bpf_get_current_task_btf();

	if (is_kernel_thread(task) || writes_a_control(task))
		return 0;
	u32 tid = bpf_get_current_pid_tgid();
	struct pressure *known = (struct pressure *)pressures.lookup(&tid), fresh = { bpf_ktime_get_ns() };

	if (known)
		known->began = fresh.began;
	else
		pressures.update(&tid, (struct pressure_bytes *)&fresh);
	return 0;
}

/* The loader gives each copy its kind of fact. */
int on_reclaim_end(u64 *ctx)
{
	u64 ids = bpf_get_current_pid_tgid(), now = bpf_ktime_get_ns();
	u32 tid = ids;
	struct pressure *known = (struct pressure *)pressures.lookup(&tid);

	if (!known || !known->began)
		return 0;
	if (!known->lost || known->began - known->end > REPORTED_NS) {
		known->start = known->began;
		known->lost = 0;
	}
	known->lost += now - known->began;
	known->end = now;
	known->began = 0;
	if (known->lost < DESCRIBED_NS)
		return 0;
	struct fact fact = { known->start, now, known->lost, .tid = tid, .pid = ids >> 32, .kind = program_constant() };
	known->lost = 0;
	tell(&fact);
	return 0;
}

int list_sleepers(u64 *ctx)
{
	void *task = ARGUMENT(1);
	struct fact fact = { .flags = MARK_ONGOING };

	if (!task || is_kernel_thread(task) || !raw_state_of(task) || FIELD(int, task, TASK_EXIT_STATE))
		return 0;
	describe_sleep(&fact, task, true);
	fact.start = fact.end = bpf_ktime_get_ns();
	if (fact.kind)
		bpf_seq_write(ITERATOR(ctx), &fact, sizeof(fact));
	return 0;
}

struct wanted { u64 keys[MOST_WANTED]; };
BPF_ARRAY(wanted, struct wanted, 1);

INLINE void answer_if_wanted(u64 *ctx, u64 key, u64 answer)
{
	u32 only = 0;
	struct wanted *all = wanted.lookup(&only);
	u64 pair[2] = { key, answer };

#pragma nounroll
	for (int at = 0; all && at < MOST_WANTED && all->keys[at]; at++)
		if (all->keys[at] == key) {
			bpf_seq_write(ITERATOR(ctx), pair, sizeof(pair));
			return;
		}
}

/* The thread at the head of a pipe's readers. In poll, its entry leads to a table on its own stack. */
INLINE u32 first_waiting_reader(u64 file)
{
	u64 head = PEEK(u64, file, FILE_PRIVATE) + PIPE_READERS, link = PEEK(u64, head, 0);
	u64 waiter = PEEK(u64, link - WAITER_LINK, WAITER_PRIVATE), poller = PEEK(u64, waiter, POLL_TASK);

	if (link == head)
		return 0;
	return PEEK(u32, waiter - PEEK(u64, poller, TASK_STACK) < LARGEST_STACK ? poller : waiter, TASK_TID);
}

/* The processes that have open what is wanted: a pipe's end, a socket, or the file that holds a lock. */
int list_owners(u64 *ctx)
{
	void *task = ARGUMENT(1);
	u64 file = PEEK(u64, ctx, 24), key = key_of_file(file);
	u16 type = type_of(file);
	struct fact fact = {};

	if (!task || !file)
		return 0;
	u32 answer = pid_of(task);
	if (type == FILE_PIPE && PEEK(u32, file, FILE_MODE) & MODE_READ) {
		key = PEEK(u64, PEEK(u64, file, FILE_INODE), INODE_NUMBER);
	} else if (type == FILE_PIPE) {
		key = AWAITING_KEY | answer;
		answer = first_waiting_reader(file);
	} else if (type == FILE_SOCKET) {
		u64 socket = socket_of(file);

		describe_ends(&fact, socket);
		key = fact.object;
		if (PEEK(u8, socket, SOCKET_STATE) == TCP_LISTENING)
			key = LISTENER_KEY | (fact.port ?: name_socket(socket));
		else if (fact.flags & MARK_DATAGRAM && !fact.peer_port)
			key = LISTENER_KEY | DATAGRAM_KEY | fact.port;
	}
	if (answer)
		answer_if_wanted(ctx, key, answer);
	return 0;
}

#ifdef HAS_COPY_FROM_TASK
/* The only reading of a process's memory: the first words of the mutex that a wanted thread sleeps on. */
int list_mutex_owners(u64 *ctx)
{
	void *task = ARGUMENT(1);
	u32 only = 0, mutex[4] = {}; /* glibc's lock, count, owner and users */
	struct wanted *all = wanted.lookup(&only);
	bool is_wanted = false;

	if (!task || !all || syscall_of(task) != CALL_futex || !waits_for_mutex(task))
		return 0;
	u64 tid = tid_of(task);
	for (int at = 0; at < MOST_WANTED; at++)
		is_wanted |= all->keys[at] == tid;
	/* Reading takes the process's mmap lock, and the keeper must not queue for that. */
	if (!is_wanted || PEEK(u64, PEEK(u64, task, TASK_MEMORY), MEMORY_LOCK) & LOCK_BEING_WRITTEN)
		return 0;
	long (*copy_from_task)(void *, u32, u64, void *, u64) = (void *)HAS_COPY_FROM_TASK;
	if (copy_from_task(mutex, sizeof(mutex), CALL_ARGUMENT(task, 0), task, 0))
		return 0;
	bool inherits = (CALL_ARGUMENT(task, 1) & FUTEX_COMMAND) != FUTEX_WAIT;
	u64 pair[2] = { tid, inherits ? mutex[0] & FUTEX_OWNER : mutex[0] == FUTEX_CONTENDED && mutex[3] ? mutex[2] : 0 };
	bpf_seq_write(ITERATOR(ctx), pair, sizeof(pair));
	return 0;
}
#endif
