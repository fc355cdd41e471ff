/* A look at all threads, often enough to meet each sleep that is as long as a stall.
 *
 * Nothing at a switch says that a sleep will be long, and at its wake-up another task's memory cannot be read.
 * So a stack is copied while its sleep lasts, in case it is wanted, and the switch pays nothing. */

#define FIRST_SAMPLES 4 /* of one stretch of computing */
#define SHORTEST_RUN_NS 4000000
#define SELDOM_NS 1000000000
#define MMAP_LOCK_WANTED 3 /* an rwsem's bits for a writer and for waiters */

struct looked {
	u64 site; /* at the last look */
	u64 copied_site, copied_at;
	u32 copied_switches, sleeps;
	u32 samples, unused;
};
struct looked_bytes { u64 words[sizeof(struct looked) / 8]; };
BPF_TABLE("lru_hash", u32, struct looked_bytes, looked, MOST_LOOKED);

/* What is usual for a thread has only the top of the allowance, so that it crowds no stall out. */
INLINE bool may_copy(struct allowance *allowed, struct looked *known, bool is_usual, u64 now)
{
	s64 from = !is_usual ? 0 : now - known->copied_at > SELDOM_NS ? allowed->spare_from : allowed->plenty_from;

	return allowed->bytes > from && allowed->pages > 0;
}

int look_at_threads(u64 *ctx)
{
	void *task = ARGUMENT(1);

	if (!task || FIELD(u32, task, TASK_FLAGS) & (PF_KTHREAD | PF_IO_WORKER))
		return 0;
	u32 tid = tid_of(task), switches = switches_of(task), state = raw_state_of(task);
	bool on_cpu = FIELD(u8, task, TASK_ON_CPU), runs = on_cpu || !state;
	/* The keeper has just got its CPU, so that is the time by the scheduler's clock. */
	s64 age = FIELD(u64, bpf_get_current_task_btf(), TASK_LAST_ARRIVAL) - FIELD(u64, task, TASK_LAST_ARRIVAL);
	struct allowance *allowed = find_allowance();
	/* Most threads are such, and need no place in `looked`. */
	if (!allowed || (!runs && age > allowed->oldest_ns))
		return 0;
	struct looked *known = (struct looked *)looked.lookup(&tid);
	if (known && !on_cpu && known->copied_switches == switches)
		return 0;
	if (FIELD(int, task, TASK_EXIT_STATE) || !PEEK(u64, task, TASK_MEMORY) || state & KERNEL_NEW)
		return 0;
	struct looked before = { .sleeps = -1 };
	if (known) {
		before = *known;
	} else {
		looked.update(&tid, (struct looked_bytes *)&before);
		if (!(known = (struct looked *)looked.lookup(&tid)))
			return 0;
	}
	u64 now = bpf_ktime_get_ns(), site = known->site = runs ? 0 : site_of(task);
	bool has_slept = before.sleeps != (known->sleeps = FIELD(u64, task, TASK_VOLUNTARY_SWITCHES));
	bool is_usual;
	u8 kind = COPY_RUNNING;
	if (has_slept)
		known->samples = 0;
	if (runs) {
		if (has_slept && age < SHORTEST_RUN_NS)
			return 0;
		is_usual = known->samples >= FIRST_SAMPLES;
	} else {
		u16 call = syscall_of(task);
		bool is_held_up = classify(state) == STATE_D || call == CALL_flock || call == CALL_fcntl ||
				  (call == CALL_futex && waits_for_mutex(task));

		kind = is_held_up ? COPY_HELD_UP : COPY_ASLEEP;
		/* Short waits can add up to a stall, if they are for a lock or are naps between tries. */
		bool may_add_up = is_held_up || call == CALL_futex || call == CALL_clock_nanosleep;
		bool is_repeat = site == before.copied_site && now - before.copied_at < SELDOM_NS;
		if (age < YOUNGEST_NS && (!may_add_up || site != before.site || is_repeat))
			return 0;
		is_usual = age < YOUNGEST_NS || (site == before.copied_site && !is_held_up);
	}
	if (!may_copy(allowed, known, is_usual, now))
		return 0;
	u8 permission = permission_for(task, allowed, BPF_RB_NO_WAKEUP);
	if (permission == PERMISSION_DENIED)
		known->copied_switches = switches;
	if (permission != PERMISSION_GIVEN)
		return 0;
	if (on_cpu) {
		struct cpu_state *there = state_of(cpu_of(task));

		if (there)
			there->sample_of = tid;
	} else {
		/* Reading takes the process's mmap lock, and a look must not queue for that. */
		if (MEMORY_OF(task, MEMORY_LOCK) & MMAP_LOCK_WANTED)
			return 0;
		send_pages(task, now, &allowed->pages, false);
		barrier();
		if (FIELD(u8, task, TASK_ON_CPU) || switches_of(task) != switches ||
		    !send_heading(task, kind, now, 0, BPF_RB_NO_WAKEUP))
			return 0;
		known->copied_switches = switches;
	}
	known->samples += runs;
	known->copied_site = runs ? before.copied_site : site;
	known->copied_at = now;
	return 0;
}
