/* Takes the kernel stack at the switches that --stacks asks for. The scheduler's probe calls take_stack.
 *
 * The kernel's own stack map drops or replaces a stack whose hash collides, and stays full once it is
 * full. Here the whole stack is the key, ids only go up, and the oldest stack makes room. */

#define SECOND 1000000000ULL
#define STACK_COST_NS (SECOND / STACK_RATE)
#define RESERVE_NS (SECOND / 4)
#define QUIET_NS (SECOND / 10)
#define RECENT_THREADS 1024
#define MUTEX_FLAGS 7
#define KERNEL_ENOSYS 38

struct stack {
	u64 modules_freed; /* after that, the same addresses may be other functions */
	u64 frames[STACK_DEPTH];
};
struct kept_stack {
	u64 id; /* 0 while it is being written */
	u64 modules_loaded;
	struct stack stack;
};
struct stack_taker {
	u64 paid_until; /* a token bucket: the allowance is the time from here to now */
	u64 last_taken[RECENT_THREADS]; /* by a tid's low bits */
	struct stack stack;
};
struct stack_counts {
	u64 issued, modules_loaded, modules_freed;
};

/* Opaque to BCC, as in ring.h. */
#define OPAQUE(name) struct name##_bytes { char bytes[sizeof(struct name)]; } __attribute__((aligned(8)))
OPAQUE(stack);
OPAQUE(kept_stack);
OPAQUE(stack_taker);
OPAQUE(stack_counts);
BPF_TABLE("lru_hash", struct stack_bytes, u32, stack_ids, KEPT_STACKS / 2);
BPF_ARRAY(kept_stacks, struct kept_stack_bytes, KEPT_STACKS);
BPF_ARRAY(stack_takers, struct stack_taker_bytes, POSSIBLE_CPUS);
BPF_ARRAY(stack_counts, struct stack_counts_bytes, 1);

INLINE struct stack_counts *find_stack_counts(void)
{
	u32 only = 0;

	return (struct stack_counts *)stack_counts.lookup(&only);
}

INLINE struct kept_stack *place_of_stack(u32 id)
{
	u32 index = id % KEPT_STACKS;

	return (struct kept_stack *)kept_stacks.lookup(&index);
}

/* io_uring_enter holds its ring's lock while it submits, and not while it waits for completions. */
INLINE bool is_submitting_to_uring(void *task)
{
#if defined(TASK_URING) && defined(URING_LAST_RING) && defined(RING_LOCK_OWNER)
	u64 ring = 0, owner = 0;

	bpf_probe_read_kernel(&ring, 8, (char *)task + TASK_URING);
	bpf_probe_read_kernel(&ring, 8, (char *)ring + URING_LAST_RING);
	bpf_probe_read_kernel(&owner, 8, (char *)ring + RING_LOCK_OWNER);
	return (owner & ~(u64)MUTEX_FLAGS) == (u64)task;
#else
	return false;
#endif
}

/* Most preemptions wait for the way back to user space, by when the system call has stored its result. */
INLINE bool has_returned(void *task)
{
#if defined(HAS_TASK_PT_REGS) && defined(REGS_RESULT)
	char *registers = (char *)bpf_task_pt_regs(task);
	long result = 0, at_entry = -KERNEL_ENOSYS;

	bpf_probe_read_kernel(&result, 8, registers + REGS_RESULT);
#ifdef REGS_FIRST_ARGUMENT
	bpf_probe_read_kernel(&at_entry, 8, registers + REGS_FIRST_ARGUMENT);
#endif
	return result != at_entry;
#else
	return false;
#endif
}

/* The rules are constants, so those not in use cost nothing. Each is a system call above a mask of states. */
INLINE bool wants_stack(void *task, u8 task_state, u16 syscall)
{
	u32 state = 1 << task_state;

	if (state & STACK_STATES)
		return true;
#define RULE(n) (STACK_RULE_##n && syscall == STACK_RULE_##n >> 8 && state & STACK_RULE_##n)
	if (RULE(0) || RULE(1) || RULE(2) || RULE(3) || RULE(4) || RULE(5) || RULE(6) || RULE(7) || RULE(8) ||
	    RULE(9) || RULE(10) || RULE(11) || RULE(12) || RULE(13) || RULE(14) || RULE(15))
		return task_state != STATE_R || !has_returned(task);
#ifdef URING_ENTER
	if (syscall == URING_ENTER && task_state != STATE_X)
		return task_state == STATE_D || is_submitting_to_uring(task);
#endif
	return false;
}

/* The end of the allowance is kept for threads that seldom block, so that a busy one cannot hide them. */
INLINE bool pay_for_stack(struct stack_taker *taker, u32 tid)
{
	u64 *last_taken = &taker->last_taken[tid % RECENT_THREADS];
	u64 now = bpf_ktime_get_ns(), allowance = now - taker->paid_until;

	if (allowance > SECOND)
		allowance = SECOND;
	if (allowance < STACK_COST_NS || (allowance < RESERVE_NS && now - *last_taken < QUIET_NS))
		return false;
	taker->paid_until = now - allowance + STACK_COST_NS;
	*last_taken = now;
	return true;
}

INLINE u32 id_of_stack(struct stack *stack, struct stack_counts *counts)
{
	struct stack_bytes *key = (struct stack_bytes *)stack;
	u32 *known = stack_ids.lookup(key);
	u32 id = known ? *known : 0;

	/* An id is retired halfway to being overwritten, which leaves the collector time to read it. */
	if (id && (((u32)counts->issued - id) & ~STACK_ID_MARK) < KEPT_STACKS / 2)
		return id;
	id = __sync_fetch_and_add(&counts->issued, 1) | STACK_ID_MARK;
	struct kept_stack *kept = place_of_stack(id);
	if (!kept)
		return STACK_NOT_STORED;
	__sync_lock_test_and_set(&kept->id, 0);
	kept->modules_loaded = counts->modules_loaded;
	bpf_probe_read_kernel(&kept->stack, sizeof(*stack), stack);
	__sync_lock_test_and_set(&kept->id, id);
	stack_ids.update(key, &id); /* if this fails, the stack only gets another id next time */
	return id;
}

INLINE u32 take_stack(u64 *ctx, struct here *here, void *task, u8 task_state, u16 syscall)
{
	if (!wants_stack(task, task_state, syscall))
		return 0;
	u32 cpu = here->cpu;
	struct stack_taker *taker = (struct stack_taker *)stack_takers.lookup(&cpu);
	struct stack_counts *counts = find_stack_counts();

	if (!taker || !counts)
		return STACK_NOT_STORED;
	if (!pay_for_stack(taker, tid_of(task)))
		return STACK_OVER_RATE;
	taker->stack.modules_freed = counts->modules_freed;
	if ((long)bpf_get_stack(ctx, taker->stack.frames, sizeof(taker->stack.frames), 0) <= 0)
		return STACK_NOT_STORED;
	return id_of_stack(&taker->stack, counts);
}
