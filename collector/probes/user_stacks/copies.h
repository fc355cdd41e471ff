/* Copies a thread's registers and user stack into a ring that only the keeper reads. Its pages come first, and
 * count only if their heading follows. privileged/inspection/records.py has the same layouts.
 *
 * The interrupt probe calls sample_if_asked, and the scheduler's copy_at_switch and end_quiet. */

#define RED_ZONE 128 /* below the stack pointer, where a leaf function may save registers */
#define LARGEST_USER_STACK (1ULL << 30)
#define BLIND_PAGES 4 /* of a stack whose top is not known, such as a coroutine's */
#define STACK_PAGE 4096ULL

struct heading {
	u64 time;
	u32 tid, pid;
	u64 image; /* a process, from one exec or change of cgroup to the next */
	u64 code_pages, first_stack; /* to tell whether its mappings, read later, still hold */
	u64 site, awaited; /* the second is its system call's first argument */
	u32 number, depth;
	u16 syscall;
	u8 kind, unused[5];
	u64 registers[REGISTER_WORDS];
};
struct stack_page {
	u64 time;
	u32 tid, unused;
	u64 address;
	u8 bytes[STACK_PAGE];
};

/* The keeper maps this. It gives out the bytes that it can keep, and the pages that the ring has room for. */
struct allowance {
	s64 bytes, spare_from, plenty_from, pages, switch_pages;
	s64 oldest_ns; /* a sleep that is older has had its chance */
	u64 awaited_signs, numbered;
	u32 own_pids[2];
};
struct allowance_bytes { u64 words[sizeof(struct allowance) / 8]; };
BPF_F_TABLE("array", u32, struct allowance_bytes, allowance, 1, BPF_F_MMAPABLE);
BPF_RINGBUF_OUTPUT(copies, COPY_RING_BYTES / PAGE_SIZE);
BPF_TABLE("lru_hash", u64, u8, inspected, MOST_IMAGES);

INLINE struct allowance *find_allowance(void)
{
	u32 only = 0;

	return (struct allowance *)allowance.lookup(&only);
}

INLINE bool is_ours(struct allowance *allowed, u32 pid)
{
	return pid == allowed->own_pids[0] || pid == allowed->own_pids[1];
}

/* On a quiet host the keeper looks seldom. This is a sign that a stall may follow. */
INLINE void end_quiet(u64 sign)
{
	struct allowance *allowed = find_allowance();
	u64 nothing = 0;

	if (!allowed || !(allowed->awaited_signs & sign) || is_ours(allowed, bpf_get_current_pid_tgid() >> 32))
		return;
	allowed->awaited_signs &= ~sign;
	copies.ringbuf_output(&nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

#define USER_REGISTER(task, offset) PEEK(u64, bpf_task_pt_regs(task), offset)
#define MEMORY_OF(task, offset) PEEK(u64, PEEK(u64, task, TASK_MEMORY), offset)

INLINE u64 image_of(void *task)
{
	struct event identity = {};
	void *leader = FIELD(void *, task, TASK_LEADER);

	read_identity(task, &identity);
	u64 process = mix(mix(pid_of(task), FIELD(u64, leader, TASK_START)), PEEK(u32, task, TASK_EXECS));
	return mix(process, identity.wide[1]);
}

/* Where it is in its program, as far as its registers show. */
INLINE u64 site_of(void *task)
{
	return mix(mix(0, USER_REGISTER(task, REGS_PC)), USER_REGISTER(task, REGS_SP));
}

/* A thread's control block lies just above its stack, and the first thread's arguments above that one's. */
INLINE u64 stack_top(void *task, u64 pointer)
{
	u64 first = MEMORY_OF(task, MEMORY_FIRST_STACK) - pointer, own = PEEK(u64, task, TASK_THREAD_POINTER) - pointer;
	u64 depth = tid_of(task) == pid_of(task) ? first : own;

	/* A process that a thread forked runs on that thread's stack. */
	if (depth >= LARGEST_USER_STACK)
		depth = own;
	return pointer + (depth < LARGEST_USER_STACK ? depth : (BLIND_PAGES - 1) * STACK_PAGE);
}

INLINE bool send_heading(void *task, u8 kind, u64 time, u32 number, u64 wakeup)
{
	struct heading *heading = copies.ringbuf_reserve(sizeof(struct heading));

	if (!heading)
		return false;
	heading->time = time;
	heading->tid = tid_of(task);
	heading->pid = pid_of(task);
	heading->image = image_of(task);
	heading->code_pages = MEMORY_OF(task, MEMORY_CODE_PAGES);
	heading->first_stack = MEMORY_OF(task, MEMORY_FIRST_STACK);
	heading->site = site_of(task);
	heading->number = number;
	heading->syscall = syscall_of(task);
	/* A condition variable's waiters take turns between two words. */
	heading->awaited = USER_REGISTER(task, REGS_ARGUMENT_0) & (heading->syscall == CALL_futex ? ~7ULL : ~0U);
	heading->depth = stack_top(task, USER_REGISTER(task, REGS_SP)) - USER_REGISTER(task, REGS_SP);
	heading->kind = kind;
	bpf_probe_read_kernel(heading->registers, sizeof(heading->registers), (void *)bpf_task_pt_regs(task));
	struct allowance *allowed = find_allowance();
	if (allowed && kind != COPY_QUESTION && kind != COPY_SWITCH) {
		u64 depth = heading->depth, most = MOST_STACK_PAGES * STACK_PAGE;

		__sync_fetch_and_add(&allowed->bytes, -(s64)((depth < most ? depth : most) + COPY_OVERHEAD));
	}
	copies.ringbuf_submit(heading, wakeup);
	return true;
}

/* Asks the keeper about a process that is new. Until it answers, only `--inspect all` allows a copy. */
INLINE u8 permission_for(void *task, struct allowance *allowed, u64 wakeup)
{
	if (!allowed->own_pids[0]) /* the keeper has yet to begin */
		return PERMISSION_ASKED;
	if (is_ours(allowed, pid_of(task)) || is_32_bit((void *)bpf_task_pt_regs(task)))
		return PERMISSION_DENIED;
	u64 image = image_of(task);
	u8 *known = inspected.lookup(&image), presumed = INSPECT_ALL ? PERMISSION_GIVEN : PERMISSION_ASKED;
	if (known)
		return *known;
	/* In this order, so that the keeper's answer is not written over. */
	inspected.update(&image, &presumed);
	if (!send_heading(task, COPY_QUESTION, 0, 0, wakeup))
		inspected.delete(&image);
	return presumed;
}

/* Only a program that may sleep can read another task's memory. A page that is absent leaves a hole. */
INLINE void send_pages(void *task, u64 time, s64 *pages_left, bool is_current)
{
	u64 pointer = USER_REGISTER(task, REGS_SP), top = stack_top(task, pointer);
	u64 first = (pointer - RED_ZONE) & ~(STACK_PAGE - 1);

#pragma nounroll
	for (u64 count = 0; count < MOST_STACK_PAGES; count++) {
		u64 address = first + count * STACK_PAGE;

		if (address > top)
			break;
		struct stack_page *page = copies.ringbuf_reserve(sizeof(struct stack_page));
		if (!page)
			break;
		page->time = time;
		page->tid = tid_of(task);
		page->address = address;
		long failed = -1;
		if (is_current)
			failed = bpf_probe_read_user(page->bytes, STACK_PAGE, (void *)address);
#ifdef HAS_COPY_FROM_TASK
		else
			failed = ((long (*)(void *, u32, u64, void *, u64))HAS_COPY_FROM_TASK)(page->bytes, STACK_PAGE,
											       address, task, 0);
#endif
		if (failed)
			copies.ringbuf_discard(page, BPF_RB_NO_WAKEUP);
		else
			copies.ringbuf_submit(page, BPF_RB_NO_WAKEUP);
		__sync_fetch_and_add(pages_left, -1);
	}
}

/* A thread that is on a CPU has saved its registers only while it is interrupted. */
INLINE void sample_if_asked(struct here *here)
{
	u32 tid = here->state->sample_of;

	if (__builtin_expect(!tid, 1))
		return;
	here->state->sample_of = 0;
	void *task = bpf_get_current_task_btf();
	struct allowance *allowed = find_allowance();
	if (!allowed || tid != tid_of(task) || permission_for(task, allowed, BPF_RB_NO_WAKEUP) != PERMISSION_GIVEN)
		return;
	u64 now = bpf_ktime_get_ns();
	send_pages(task, now, &allowed->pages, true);
	send_heading(task, COPY_RUNNING, now, 0, BPF_RB_NO_WAKEUP);
}

#ifdef STACKS_WITH_USER
/* The collector maps this: each number above its kernel stack, which must not be lost with a copy. */
BPF_F_TABLE("array", u32, u64, joined_ids, KEPT_JOINED_IDS, BPF_F_MMAPABLE);
BPF_ARRAY(last_copied, u64, 1024);
#endif

#if defined(STACKS_WITH_USER) && defined(PROBE_STACKS)
/* Returns the id that stands for both of its stacks, or else the kernel stack's. */
INLINE u32 copy_at_switch(void *task, u32 kernel_stack)
{
	if (!(kernel_stack & STACK_ID_MARK) || FIELD(u32, task, TASK_FLAGS) & (PF_KTHREAD | PF_IO_WORKER))
		return kernel_stack;
	struct allowance *allowed = find_allowance();
	u32 place = tid_of(task) % 1024;
	u64 now = bpf_ktime_get_ns(), *last = last_copied.lookup(&place);

	/* As for kernel stacks, the end of the allowance is kept for threads that seldom block. */
	if (!allowed || !last || allowed->switch_pages <= (now - *last < 100000000 ? SWITCH_PAGES / 4 : 0))
		return kernel_stack;
	if (!PEEK(u64, task, TASK_MEMORY) || permission_for(task, allowed, BPF_RB_FORCE_WAKEUP) != PERMISSION_GIVEN)
		return kernel_stack;
	*last = now;
	u32 number = JOINED_ID_MARK | __sync_fetch_and_add(&allowed->numbered, 1) % JOINED_ID_MARK;
	place = number % KEPT_JOINED_IDS;
	u64 *joined = joined_ids.lookup(&place);
	if (!joined)
		return kernel_stack;
	*joined = (u64)kernel_stack << 32 | number;
	send_pages(task, now, &allowed->switch_pages, true);
	send_heading(task, COPY_SWITCH, now, number, BPF_RB_NO_WAKEUP);
	return number;
}
#endif
